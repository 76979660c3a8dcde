package chart

import (
	"bytes"
	"fmt"
	"image/color"
	"io"
	"math"
	"strconv"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/plotutil"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"

	"github.com/gompirun/gompi/bench/internal/figures"
)

// colours can be told apart by colour-blind readers. The first is for gompi, or for auto.
var colours = []color.RGBA{
	{0xd5, 0x5e, 0, 0xff}, {0, 0x72, 0xb2, 0xff}, {0, 0x9e, 0x73, 0xff}, {0x66, 0x66, 0x66, 0xff},
	{0xcc, 0x79, 0xa7, 0xff}, {0xe6, 0x9f, 0, 0xff}, {0x56, 0xb4, 0xe9, 0xff},
}

// Draw writes the chart of some JSON lines: a row of panels for each case or path, or one panel of ratios for each case.
func Draw(svg io.Writer, lines io.Reader) error {
	s, err := read(lines)
	if err != nil {
		return err
	}
	columns := 0
	for _, row := range s.panels {
		columns = max(columns, len(row))
	}
	var key legend
	var ratios []*plot.Plot
	plots := make([][]*plot.Plot, len(s.rows))
	for i, row := range s.rows {
		plots[i] = make([]*plot.Plot, columns)
		for j, p := range s.panels[row] {
			if plots[i][j], err = p.plot(&key, j == 0); err != nil {
				return err
			}
			if p.ofRatios {
				ratios = append(ratios, plots[i][j])
			}
		}
	}
	shareScale(ratios)

	const width, height, gap = 300, 200, 12
	var margin vg.Length // holds the one legend of all the panels of ratios
	if ratios != nil {
		margin = 96
	}
	canvas := vgsvg.New(vg.Length(columns)*width+margin, vg.Length(len(plots))*height)
	whole := draw.New(canvas)
	whole.SetColor(color.White)
	whole.Fill(whole.Path())
	tiles := draw.Tiles{Rows: len(plots), Cols: columns, PadX: gap, PadY: gap, PadTop: gap / 2, PadBottom: gap / 2, PadLeft: gap / 2, PadRight: gap + margin}
	for i, row := range plot.Align(plots, tiles, whole) {
		for j, place := range row {
			if plots[i][j] != nil {
				plots[i][j].Draw(place)
			}
		}
	}
	key.draw(draw.Crop(whole, whole.Max.X-margin, 0, 0, -2*gap))
	var text bytes.Buffer
	if _, err := canvas.WriteTo(&text); err != nil {
		return err
	}
	_, err = svg.Write(compact(text.Bytes()))
	return err
}

func (p *panel) plot(key *legend, first bool) (*plot.Plot, error) {
	out := plot.New()
	out.Title.Text, out.Y.Label.Text = p.title, p.unit
	out.X.Scale, out.X.Tick.Marker = plot.LogScale{}, powers{8, 32, func(bytes float64) string { return figures.Size(int(bytes)) }}
	out.Y.Scale, out.Y.Tick.Marker = plot.LogScale{}, powers{1, 10, number}
	if p.ofRatios {
		out.X.Tick.Marker, out.Y.Tick.Marker = p.sizeTicks(), plot.TickerFunc(ratioTicks)
	}
	out.Legend.Top, out.Legend.Left = true, true
	for _, style := range []*draw.TextStyle{&out.Title.TextStyle, &out.Y.Label.TextStyle, &out.X.Tick.Label, &out.Y.Tick.Label, &out.Legend.TextStyle} {
		style.Font.Variant, style.Font.Size = "Sans", 9
	}
	grid := plotter.NewGrid()
	grid.Vertical.Color, grid.Horizontal.Color = color.Gray{0xe4}, color.Gray{0xe4}
	out.Add(grid)
	for _, s := range p.series {
		xys := make(plotter.XYs, len(s.points))
		for i, at := range s.points {
			xys[i] = plotter.XY{X: at.bytes, Y: at.value}
		}
		line, marks, err := plotter.NewLinePoints(xys)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", p.title, err)
		}
		index := key.index(s.name)
		line.Color, marks.Color = colours[index%len(colours)], colours[index%len(colours)]
		marks.Shape, marks.Radius = plotutil.Shape(index), 1.8
		if index == 0 && !p.ofRatios {
			line.Width = 2.5
		}
		out.Add(line, marks)
		if p.ofRatios {
			line.Width = 1.4
			key.share(s.name, line, marks)
		} else if first {
			out.Legend.Add(s.name, line, marks)
		}
	}
	if p.ofRatios {
		out.X.Min, out.X.Max = out.X.Min/1.5, out.X.Max*1.5
		level := &plotter.Line{XYs: plotter.XYs{{X: out.X.Min, Y: 1}, {X: out.X.Max, Y: 1}}, LineStyle: plotter.DefaultLineStyle}
		out.Add(level)
		return out, nil
	}
	for _, axis := range []*plot.Axis{&out.X, &out.Y} {
		axis.Min, axis.Max = axis.Min/1.5, axis.Max*1.5
	}
	return out, nil
}

// shareScale gives panels of ratios one vertical range.
func shareScale(plots []*plot.Plot) {
	low, high := 0.5, 2.0
	for _, p := range plots {
		low, high = min(low, p.Y.Min), max(high, p.Y.Max)
	}
	for _, p := range plots {
		p.Y.Min, p.Y.Max = low/1.1, high*1.1
	}
}

// sizeTicks returns ticks at those measured sizes that are far enough apart for their labels.
func (p *panel) sizeTicks() (ticks plot.ConstantTicks) {
	const most = 7
	points := p.series[0].points
	step := math.Pow(points[len(points)-1].bytes/points[0].bytes, 1.0/most)
	for _, at := range points {
		if ticks == nil || at.bytes > ticks[len(ticks)-1].Value*step {
			ticks = append(ticks, plot.Tick{Value: at.bytes, Label: figures.Size(int(at.bytes))})
		}
	}
	return ticks
}

// ratioTicks returns the powers of 2, and in a narrow range also 1.5 times each.
func ratioTicks(low, high float64) []plot.Tick {
	ticks := powers{1, 2, number}.Ticks(low, high)
	if high/low < 32 {
		ticks = append(ticks, powers{1.5, 2, number}.Ticks(low, high)...)
	}
	return ticks
}

func number(v float64) string { return strconv.FormatFloat(v, 'f', -1, 32) }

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
