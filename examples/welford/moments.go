package main

import "github.com/gompirun/gompi/kernels/expr"

// moments summarises a set of samples. M2 is the sum of their squared distances from the mean,
// which stays accurate where a sum of squares would cancel.
type moments struct {
	Count    int64
	Mean, M2 float64
}

// add is Welford's update.
func (m *moments) add(sample float64) {
	m.Count++
	distance := sample - m.Mean
	m.Mean += distance / float64(m.Count)
	m.M2 += float64(distance * (sample - m.Mean))
}

// variance returns the population variance.
func (m *moments) variance() float64 { return m.M2 / float64(m.Count) }

// merge gives the moments of two sets of samples together. Either may be empty.
var merge = expr.MustDefine("merge moments", func(x, y expr.Value[moments]) expr.Value[moments] {
	field := expr.Field[float64, moments]
	nx, ny := expr.Field[int64](x, "Count"), expr.Field[int64](y, "Count")
	count := nx.Add(ny)
	shareOfY := expr.Convert[float64](ny).Div(expr.Convert[float64](count.Max(expr.Const[int64](1))))
	distance := field(y, "Mean").Sub(field(x, "Mean"))
	shift := distance.Mul(shareOfY)
	between := expr.Convert[float64](nx).Mul(shift).Mul(distance)
	return expr.Make[moments](count, field(x, "Mean").Add(shift), field(x, "M2").Add(field(y, "M2")).Add(between))
})
