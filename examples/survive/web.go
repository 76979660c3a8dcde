package main

import (
	"math/rand/v2"
	"slices"
)

// Scores are integers, so they do not depend on who adds them up.
const (
	linksPerPage = 8
	startScore   = 1 << 32
	baseScore    = startScore * 15 / 100
)

// passed returns what a page with some score gives along each of its links.
func passed(score int64) int64 { return score * 85 / (100 * linksPerPage) }

// A web lists, for each page, the pages that link to it. Every rank generates the whole web,
// so no input is lost when a rank dies.
type web [][]int32

func newWeb(pages int) web {
	w, random := make(web, pages), rand.New(rand.NewPCG(1, 1))
	for from := range int32(pages) {
		for range linksPerPage {
			to := random.IntN(1 + random.IntN(pages)) // early pages are popular
			w[to] = append(w[to], from)
		}
	}
	return w
}

func (w web) firstScores() []int64 { return slices.Repeat([]int64{startScore}, len(w)) }

// score does a round for the pages from lo to hi-1.
func (w web) score(next, scores []int64, lo, hi int) {
	for page := lo; page < hi; page++ {
		next[page] = baseScore
		for _, from := range w[page] {
			next[page] += passed(scores[from])
		}
	}
}

// alone returns the scores after some rounds, with no other rank's help.
func (w web) alone(rounds int) []int64 {
	scores, next := w.firstScores(), make([]int64, len(w))
	for range rounds {
		w.score(next, scores, 0, len(w))
		scores, next = next, scores
	}
	return scores
}
