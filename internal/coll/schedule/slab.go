package schedule

// Slab returns how many bytes of each block one run of a schedule handles. For longer blocks
// the schedule runs once for each slab, which limits the temporary memory.
func Slab(ranks int) int {
	const ofAll, least, most = 2 << 20, 4 << 10, 512 << 10
	return min(max(ofAll/ranks, least), most)
}
