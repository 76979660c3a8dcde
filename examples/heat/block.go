package main

import (
	"iter"
	"math"
)

// rate is the diffusivity times the time step, over the square of a cell's side. The scheme is stable up to 1/6.
const rate = 0.125

// A block is one rank's part of the cube. Its fields have a halo of one cell, which stays 0 at the walls of the cube.
type block struct {
	side        int // of the cube
	start, size []int
	step        int
	fields      [2][]float64 // the temperatures at even steps and at odd ones
}

// newBlock returns a block at step 0.
func newBlock(side int, start, size []int) *block {
	b := &block{side: side, start: start, size: size}
	for i := range b.fields {
		b.fields[i] = make([]float64, (size[0]+2)*(size[1]+2)*(size[2]+2))
	}
	// The three axes have different waves, so that a cell in the wrong place changes the result.
	wave := func(at, halves int) float64 { return math.Sin(math.Pi * float64(halves*(at+1)) / float64(side+1)) }
	for first, row := range b.rows() {
		for k := range row {
			row[k] = wave(first/side/side, 1) * wave(first/side%side, 3) * wave(first%side+k, 5)
		}
	}
	return b
}

// index returns the place in a field of a cell of the block.
func (b *block) index(i, j, k int) int { return ((i+1)*(b.size[1]+2)+j+1)*(b.size[2]+2) + k + 1 }

// rows yields the rows of the present step, each with the index of its first cell in the whole cube.
func (b *block) rows() iter.Seq2[int, []float64] {
	return func(yield func(int, []float64) bool) {
		for i := range b.size[0] {
			for j := range b.size[1] {
				first := ((b.start[0]+i)*b.side+b.start[1]+j)*b.side + b.start[2]
				if !yield(first, b.fields[b.step%2][b.index(i, j, 0):][:b.size[2]]) {
					return
				}
			}
		}
	}
}

// cells returns the temperatures of the present step, without the halo.
func (b *block) cells() (all []float64) {
	for _, row := range b.rows() {
		all = append(all, row...)
	}
	return all
}

// relaxRow computes the next step of the cells of a row from lo to hi-1.
func (b *block) relaxRow(i, j, lo, hi int) {
	now, next := b.fields[b.step%2], b.fields[1-b.step%2]
	row, plane := b.size[2]+2, (b.size[1]+2)*(b.size[2]+2)
	for c, end := b.index(i, j, lo), b.index(i, j, hi); c < end; c++ {
		around := now[c-plane] + now[c+plane] + now[c-row] + now[c+row] + now[c-1] + now[c+1]
		// The conversions keep a compiler from fusing the products with the sum, so all processors give the same bits.
		next[c] = float64((1-6*rate)*now[c]) + float64(rate*around)
	}
}

// relaxInside computes the next step of the cells that do not touch the halo.
func (b *block) relaxInside() {
	for i := 1; i < b.size[0]-1; i++ {
		for j := 1; j < b.size[1]-1; j++ {
			b.relaxRow(i, j, 1, b.size[2]-1)
		}
	}
}

// relaxSurface computes the next step of the other cells.
func (b *block) relaxSurface() {
	for i := range b.size[0] {
		for j := range b.size[1] {
			if i == 0 || i == b.size[0]-1 || j == 0 || j == b.size[1]-1 {
				b.relaxRow(i, j, 0, b.size[2])
			} else {
				b.relaxRow(i, j, 0, 1)
				b.relaxRow(i, j, b.size[2]-1, b.size[2])
			}
		}
	}
}

// solvedAlone returns what the block's cells are when one rank takes the whole cube to the present step.
func (b *block) solvedAlone() (cells []float64) {
	whole := newBlock(b.side, []int{0, 0, 0}, []int{b.side, b.side, b.side})
	for ; whole.step < b.step; whole.step++ {
		for row := range b.side * b.side {
			whole.relaxRow(row/b.side, row%b.side, 0, b.side)
		}
	}
	all := whole.cells()
	for first, row := range b.rows() {
		cells = append(cells, all[first:][:len(row)]...)
	}
	return cells
}
