package cuda

import (
	"cmp"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/offload/kernelplan"
)

// A block folds one row of a table at a time. A row has at least minRowPackets, unless its vector ends first, since
// each costs a read of host memory. Long lists are cut into about rowsWanted rows, several for each resident block.
const minRowPackets, rowsWanted = 1024, 4096

func (s *kernelQueue) FoldList(k *fold.Kernel, pass fold.Pass, list *driver.List) error {
	v, err := kernelplan.FoldList(k, pass, list)
	if err != nil {
		return err
	}
	c := s.stream.call()
	t := s.stream.device.tables.take(s.stream, c, v, list)
	if t == nil {
		return c.end()
	}
	q := s.beginIn(c, hasGuard(v))
	c.fold.setTable(v, list, t)
	g := q.grid(0, 1)
	g.threads, g.limit = uint64(t.rows)*g.blockThreads, cmp.Or(g.limit, uint64(t.rows))
	q.startFold(q.function(v, manySources), g)
	s.stream.device.tables.give(s.stream, c, t)
	return s.end(q)
}

// setTable describes a built-in fold whose operands are in a table.
func (a *partsArgs) setTable(v kernelplan.Variant, list *driver.List, t *table) {
	a.setVariant(v)
	a.sources, a.destinations = uint32(list.Srcs), uint32(list.Dsts)
	a.table, a.rows = t.addr(), uint64(t.rows)
}

// rowsOf returns the rows of a list's table, as kernels/src/fold.cuh lays them out, and their number.
func rowsOf(v kernelplan.Variant, list *driver.List) (words []uint64, rows int, err error) {
	if err := v.CheckVectors(list); err != nil {
		return nil, 0, err
	}
	dstSize, srcSize := v.DstSize*v.Scale, v.SrcSize*v.Scale
	total := 0
	for _, count := range list.Counts {
		total += count
	}
	perPacket := max(kernelplan.VectorBytes/max(dstSize, srcSize), 1)
	perRow := max(minRowPackets, total/perPacket/rowsWanted/minRowPackets*minRowPackets) * perPacket
	var dsts, srcs []driver.Addr
	for i, count := range list.Counts {
		firstDsts, firstSrcs := list.Vector(i)
		for at := 0; at < count; at += perRow {
			dsts, srcs = kernelplan.Advance(dsts, firstDsts, at*dstSize), kernelplan.Advance(srcs, firstSrcs, at*srcSize)
			words, _ = v.AppendRow(words, dsts, srcs, min(perRow, count-at))
			rows++
		}
	}
	return words, rows, nil
}
