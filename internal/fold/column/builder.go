package column

import (
	"slices"
	"strconv"
)

// A value is a column that is written once. Values whose lives do not overlap share a slot of the frame.
type value int

// An operation is an instruction whose columns have no slots yet.
type operation struct {
	instruction
	writes, reads []value
}

// A builder records operations on lanes of one size.
type builder struct {
	lane       int
	values     int
	operations []operation
	constants  map[uint64]value // by the eight bytes that fill the column
}

func (b *builder) newValue() value {
	b.values++
	return value(b.values - 1)
}

// constant returns a column with bits, cut to the size of a lane, in every lane.
func (b *builder) constant(bits uint64) value {
	if b.lane == 4 {
		bits = bits<<32 | uint64(uint32(bits))
	}
	if _, ok := b.constants[bits]; !ok {
		b.constants[bits] = b.newValue()
	}
	return b.constants[bits]
}

// record adds a call of the routine with a name.
func (b *builder) record(name string, op operation) {
	op.routine = slices.Index(routineNames, name)
	if op.routine < 0 {
		panic("column: no routine is named " + name)
	}
	b.operations = append(b.operations, op)
}

// call returns the result of the routine with a name. The generator's file steps.go describes them.
func (b *builder) call(name string, args ...value) value {
	v := b.newValue()
	b.record(name, operation{writes: []value{v}, reads: args})
	return v
}

// onLanes is call for a routine on integers that fill a lane. The name lacks their width.
func (b *builder) onLanes(name string, args ...value) value {
	return b.call(name+strconv.Itoa(8*b.lane), args...)
}

// assignSlots returns the slot of each value, and the number of slots. A constant has its own.
func (b *builder) assignSlots() (slots []int, count int) {
	slots = make([]int, b.values)
	lastUse := make([]int, b.values)
	for i, op := range b.operations {
		for _, v := range slices.Concat(op.writes, op.reads) {
			lastUse[v] = i
		}
	}
	const never = -1
	for _, v := range b.constants {
		slots[v], lastUse[v] = count, never
		count++
	}
	var free []int
	release := func(values []value, now int) {
		for _, v := range values {
			if lastUse[v] == now {
				free, lastUse[v] = append(free, slots[v]), never
			}
		}
	}
	for i, op := range b.operations {
		release(op.reads, i)
		for _, v := range op.writes {
			if len(free) == 0 {
				free = append(free, count)
				count++
			}
			slots[v], free = free[len(free)-1], free[:len(free)-1]
		}
		release(op.writes, i)
	}
	return slots, count
}
