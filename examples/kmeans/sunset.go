package main

import (
	"image"
	"image/color"
	"math"
)

// sunset is the default picture: hills and a low sun over water, in gradients.
type sunset struct{}

const (
	sunsetWidth, sunsetHeight = 640, 400
	// Coordinates are in units of the height.
	horizon               = 0.62
	sunX, sunY, sunRadius = 1.05, 0.40, 0.075
)

func (sunset) ColorModel() color.Model { return color.RGBAModel }

func (sunset) Bounds() image.Rectangle { return image.Rect(0, 0, sunsetWidth, sunsetHeight) }

func (sunset) At(column, row int) color.Color {
	x, y := float64(column)/sunsetHeight, float64(row)/sunsetHeight
	var c rgb
	if depth := y - horizon; depth < 0 {
		c = aboveWater(x, y)
	} else {
		ripple := 0.08 * depth * math.Sin(9/(depth+0.06))
		c = aboveWater(x+ripple, horizon-depth).mix(rgb{10, 40, 80}, 0.25+1.2*depth)
	}
	return color.RGBA{R: uint8(c[0]), G: uint8(c[1]), B: uint8(c[2]), A: 255}
}

func aboveWater(x, y float64) rgb {
	c := rgb{25, 35, 105}.mix(rgb{215, 85, 120}, y/0.35).mix(rgb{255, 170, 70}, (y-0.3)/0.25)
	fromSun := math.Hypot(x-sunX, y-sunY) - sunRadius
	c = c.mix(rgb{255, 220, 130}, 0.8*math.Exp(-9*fromSun)).mix(rgb{255, 252, 225}, -200*fromSun)
	for i, hill := range []rgb{{125, 70, 120}, {65, 60, 100}, {20, 55, 55}} {
		near := float64(i)
		ridge := 0.46 + 0.055*near + 0.04*math.Sin((3+near)*x+2.3*near+4) + 0.012*math.Sin(17*x+5*near)
		c = c.mix(hill.mix(rgb{220, 140, 120}, 2*(y-ridge)), 400*(y-ridge))
	}
	return c
}

type rgb [3]float64

// mix interpolates from c to d. The result never lies outside the two.
func (c rgb) mix(d rgb, share float64) rgb {
	share = min(max(share, 0), 1)
	for i := range c {
		c[i] += share * (d[i] - c[i])
	}
	return c
}
