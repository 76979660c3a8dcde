package costmodel

// Efficiency is the share of a GPU's peak bandwidth that a kernel reaches.
const Efficiency = 0.8

// suspect is how many times slower than expected a measurement must be to count as disturbed.
const suspect = 4

// RateIsDisturbed reports whether a sum that ran at this rate must have waited for other work on a GPU with
// this peak bandwidth. A peak of zero is unknown.
func RateIsDisturbed(rate, peak float64) bool { return rate*suspect < peak*Efficiency }

// Disturbed reports whether the table was measured while other work kept the GPU busy. Kernels then wait for
// it to switch processes, which takes switchTime, and most copies to the host do not.
// Only a device that tells its peak bandwidth can be judged.
func (t *Table) Disturbed(peak, switchTime float64) bool {
	if peak == 0 {
		return false
	}
	if switchTime > 0 && t.Launch > switchTime/2 {
		return true
	}
	for _, rate := range t.DeviceRate {
		if RateIsDisturbed(rate, peak) {
			return true
		}
	}
	for i, down := range t.Down {
		if max(t.Launch, t.Up[i], t.Read[i], t.Write[i]) > suspect*down {
			return true
		}
	}
	return false
}

// ReplaceDisturbedRates puts what the peak bandwidth suggests in place of the rates that are disturbed.
func (t *Table) ReplaceDisturbedRates(peak float64) {
	for i, rate := range t.DeviceRate {
		if RateIsDisturbed(rate, peak) {
			t.DeviceRate[i] = peak * Efficiency
		}
	}
}
