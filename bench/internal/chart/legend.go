package chart

import (
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/vg/draw"
)

// A legend gives a series the same colour and mark in all panels. It also lists the series that panels name together.
type legend struct {
	names  []string
	shared []entry
}

type entry struct {
	name    string
	samples []plot.Thumbnailer
}

func (l *legend) index(name string) int {
	if !slices.Contains(l.names, name) {
		l.names = append(l.names, name)
	}
	return slices.Index(l.names, name)
}

func (l *legend) share(name string, samples ...plot.Thumbnailer) {
	if !slices.ContainsFunc(l.shared, func(e entry) bool { return e.name == name }) {
		l.shared = append(l.shared, entry{name, samples})
	}
}

// draw lists the shared series in the top left corner.
func (l *legend) draw(c draw.Canvas) {
	list := plot.NewLegend()
	list.Top, list.Left, list.Padding = true, true, 4
	list.TextStyle.Font.Variant, list.TextStyle.Font.Size = "Sans", 9
	for _, e := range l.shared {
		list.Add(e.name, e.samples...)
	}
	list.Draw(c)
}
