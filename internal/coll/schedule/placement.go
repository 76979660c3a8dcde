package schedule

import "math/bits"

// Placement says which ranks of a group share a board, and so count as one host. It does not change once made.
type Placement struct {
	HostOf []int   // by rank
	Local  []int   // by rank, its index among those of its host
	Hosts  [][]int // their ranks, ascending
	// Subtrees divides the ranks, in ascending order, into the largest subtrees of the
	// reduction tree whose ranks are all on one host. A host can reduce each of them to one
	// partial result without changing the order of the reduction.
	Subtrees []Subtree
}

// Subtree is a range of consecutive ranks that form a subtree of the reduction tree.
type Subtree struct{ First, Size int }

// Place returns the placement in which ranks with equal labels are on one host.
func Place(labels []int) *Placement {
	p := &Placement{HostOf: make([]int, len(labels)), Local: make([]int, len(labels))}
	hosts := map[int]int{}
	for rank, label := range labels {
		host, ok := hosts[label]
		if !ok {
			host, hosts[label] = len(p.Hosts), len(p.Hosts)
			p.Hosts = append(p.Hosts, nil)
		}
		p.HostOf[rank], p.Local[rank] = host, len(p.Hosts[host])
		p.Hosts[host] = append(p.Hosts[host], rank)
	}
	p.divide(Subtree{0, len(labels)})
	return p
}

// OnePerHost returns the placement in which every rank has a host of its own.
func OnePerHost(ranks int) *Placement {
	labels := make([]int, ranks)
	for rank := range labels {
		labels[rank] = rank
	}
	return Place(labels)
}

// Size returns the number of ranks.
func (p *Placement) Size() int { return len(p.HostOf) }

func (p *Placement) divide(t Subtree) {
	for _, host := range p.HostOf[t.First:][:t.Size] {
		if host != p.HostOf[t.First] {
			left, right := t.Halves()
			p.divide(left)
			p.divide(right)
			return
		}
	}
	p.Subtrees = append(p.Subtrees, t)
}

// Halves returns the left and right children of a subtree, which must have several ranks.
func (t Subtree) Halves() (left, right Subtree) {
	half := 1 << (bits.Len(uint(t.Size-1)) - 1)
	return Subtree{t.First, half}, Subtree{t.First + half, t.Size - half}
}

// End returns the rank after the subtree's last.
func (t Subtree) End() int { return t.First + t.Size }
