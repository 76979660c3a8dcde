package schedule

// Slab returns how many bytes of each block a schedule runs on at a time. Longer blocks
// take one run for each slab, which bounds memory.
func Slab(ranks int) int {
	const ofAll, least, most = 2 << 20, 4 << 10, 512 << 10
	return min(max(ofAll/ranks, least), most)
}
