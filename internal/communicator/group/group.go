// Package group describes the membership of a communicator. A Group does not change once it has
// been made, so any number of goroutines may read it.
//
// Throughout the module, a member is a rank's number in a communicator, where the two could be
// confused with its number in the job.
package group

// WorldContext is the context of the communicator of all ranks.
const WorldContext = 0

// Group is the members of one communicator, as one of them sees it.
type Group struct {
	Name    string
	Context uint64 // tells its messages from those of other communicators
	Rank    int    // this process's number in the communicator
	Members []int  // for each member, its rank in the job

	index map[int]int // the inverse of Members; nil for the world
}

// World returns the group of all the ranks of a job.
func World(rank, size int) *Group {
	g := &Group{Name: "world", Context: WorldContext, Rank: rank, Members: make([]int, size)}
	for member := range g.Members {
		g.Members[member] = member
	}
	return g
}

// New returns the group of some ranks of a job, one of which is self. It keeps members.
func New(name string, context uint64, members []int, self int) *Group {
	g := &Group{Name: name, Context: context, Members: members, index: make(map[int]int, len(members))}
	for member, rank := range members {
		g.index[rank] = member
	}
	g.Rank = g.index[self]
	return g
}

// Size returns the number of members.
func (g *Group) Size() int { return len(g.Members) }

// Member returns the number that a rank of the job has in the group, of which it is a member.
func (g *Group) Member(rank int) int {
	if g.index == nil {
		return rank
	}
	return g.index[rank]
}
