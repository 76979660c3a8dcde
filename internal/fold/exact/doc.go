// Package exact adds floats and their products without rounding.
package exact
