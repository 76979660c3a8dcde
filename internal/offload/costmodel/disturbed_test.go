package costmodel

import "testing"

const samplePeak, sampleSwitch, sampleSmallUpload = 3352e9, 120e-6, 32 << 10

func TestATableShowsThatTheGPUWasBusy(t *testing.T) {
	const timeSlice = 2e-3
	if sample().Disturbed(samplePeak, sampleSwitch) {
		t.Error("the sample counts as disturbed")
	}
	for name, disturb := range map[string]func(*Table){
		"a rate":     func(t *Table) { t.DeviceRate[Widths-1] = 308e9 },
		"the launch": func(t *Table) { t.Launch += timeSlice },
		"every short step": func(t *Table) {
			t.Launch, t.Down = sampleSwitch, line(sampleSwitch, 45e9)
		},
		"a small upload":    func(t *Table) { t.Up[0] += timeSlice },
		"the longest read":  func(t *Table) { t.Read[len(Sizes)-1] += timeSlice },
		"the longest write": func(t *Table) { t.Write[len(Sizes)-1] += timeSlice },
	} {
		table := sample()
		disturb(table)
		if !table.Disturbed(samplePeak, sampleSwitch) || table.Disturbed(0, sampleSwitch) {
			t.Errorf("%s: disturbed is %v, and %v without a peak", name, table.Disturbed(samplePeak, sampleSwitch), table.Disturbed(0, sampleSwitch))
		}
	}
}

func TestOnlyDisturbedRatesAreReplaced(t *testing.T) {
	got, want := sample(), sample()
	got.DeviceRate[2], want.DeviceRate[2] = 7e9, Efficiency*samplePeak
	got.ReplaceDisturbedRates(samplePeak)
	for i := range got.DeviceRate {
		if !near(got.DeviceRate[i], want.DeviceRate[i]) {
			t.Errorf("the rates are %v, want %v", got.DeviceRate, want.DeviceRate)
		}
	}
}
