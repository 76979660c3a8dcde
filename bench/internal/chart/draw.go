package chart

import (
	"fmt"
	"image/color"
	"io"
	"math"
	"slices"
	"strconv"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/plotutil"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"
)

// colours can be told apart by colour-blind readers. The first is for gompi, or for auto.
var colours = []color.RGBA{{0xd5, 0x5e, 0, 0xff}, {0, 0x72, 0xb2, 0xff}, {0, 0x9e, 0x73, 0xff}, {0x66, 0x66, 0x66, 0xff}, {0xcc, 0x79, 0xa7, 0xff}}

// Draw writes the chart of some JSON lines: a row of panels for each case or path.
func Draw(svg io.Writer, lines io.Reader) error {
	s, err := read(lines)
	if err != nil {
		return err
	}
	columns := 0
	for _, row := range s.panels {
		columns = max(columns, len(row))
	}
	var names []string // a series has one colour in all panels
	plots := make([][]*plot.Plot, len(s.rows))
	for i, row := range s.rows {
		plots[i] = make([]*plot.Plot, columns)
		for j, p := range s.panels[row] {
			if plots[i][j], err = p.plot(&names, j == 0); err != nil {
				return err
			}
		}
	}

	const width, height, gap = 300, 200, 12
	canvas := vgsvg.New(vg.Length(columns)*width, vg.Length(len(plots))*height)
	whole := draw.New(canvas)
	whole.SetColor(color.White)
	whole.Fill(whole.Path())
	tiles := draw.Tiles{Rows: len(plots), Cols: columns, PadX: gap, PadY: gap, PadTop: gap / 2, PadBottom: gap / 2, PadLeft: gap / 2, PadRight: gap}
	for i, row := range plot.Align(plots, tiles, whole) {
		for j, place := range row {
			if plots[i][j] != nil {
				plots[i][j].Draw(place)
			}
		}
	}
	_, err = canvas.WriteTo(svg)
	return err
}

func (p *panel) plot(names *[]string, legend bool) (*plot.Plot, error) {
	out := plot.New()
	out.Title.Text, out.Y.Label.Text = p.title, p.unit
	out.X.Scale, out.X.Tick.Marker = plot.LogScale{}, powers{8, 32, sizeLabel}
	out.Y.Scale, out.Y.Tick.Marker = plot.LogScale{}, powers{1, 10, func(v float64) string { return strconv.FormatFloat(v, 'f', -1, 32) }}
	out.Legend.Top, out.Legend.Left = true, true
	for _, style := range []*draw.TextStyle{&out.Title.TextStyle, &out.Y.Label.TextStyle, &out.X.Tick.Label, &out.Y.Tick.Label, &out.Legend.TextStyle} {
		style.Font.Variant, style.Font.Size = "Sans", 9
	}
	grid := plotter.NewGrid()
	grid.Vertical.Color, grid.Horizontal.Color = color.Gray{0xe4}, color.Gray{0xe4}
	out.Add(grid)
	for _, s := range p.series {
		if !slices.Contains(*names, s.name) {
			*names = append(*names, s.name)
		}
		xys := make(plotter.XYs, len(s.points))
		for i, at := range s.points {
			xys[i] = plotter.XY{X: at.bytes, Y: at.value}
		}
		line, marks, err := plotter.NewLinePoints(xys)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", p.title, err)
		}
		index := slices.Index(*names, s.name)
		line.Color, marks.Color = colours[index%len(colours)], colours[index%len(colours)]
		marks.Shape, marks.Radius = plotutil.Shape(index), 1.8
		if index == 0 {
			line.Width = 2.5
		}
		out.Add(line, marks)
		if legend {
			out.Legend.Add(s.name, line, marks)
		}
	}
	for _, axis := range []*plot.Axis{&out.X, &out.Y} {
		axis.Min, axis.Max = axis.Min/1.5, axis.Max*1.5
	}
	return out, nil
}

// powers puts ticks at an origin times the powers of a base. If fewer than two of those are
// within the axis, it puts them at the ends of the axis.
type powers struct {
	origin, base float64
	label        func(float64) string
}

func (p powers) Ticks(low, high float64) (ticks []plot.Tick) {
	for n := math.Ceil(math.Log(low/p.origin) / math.Log(p.base)); p.origin*math.Pow(p.base, n) <= high; n++ {
		v := p.origin * math.Pow(p.base, n)
		ticks = append(ticks, plot.Tick{Value: v, Label: p.label(v)})
	}
	if len(ticks) < 2 {
		return []plot.Tick{{Value: low, Label: fmt.Sprintf("%.3g", low)}, {Value: high, Label: fmt.Sprintf("%.3g", high)}}
	}
	return ticks
}

func sizeLabel(bytes float64) string {
	units := []string{"B", "KiB", "MiB", "GiB"}
	for ; bytes >= 1024 && len(units) > 1; units = units[1:] {
		bytes /= 1024
	}
	return fmt.Sprintf("%g %s", bytes, units[0])
}
