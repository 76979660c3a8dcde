package communicator

// SetRecorded turns the flight recorder off or on for this communicator, so that one job can be timed both ways.
func (c *Comm) SetRecorded(on bool) {
	c.recorder = nil
	if on {
		c.recorder = &c.env.Control.Recorder
	}
}

// TraceSwitch returns a function that does the same for the trace of a job that is traced.
func (c *Comm) TraceSwitch() func(on bool) {
	track := c.track
	return func(on bool) {
		c.track = nil
		if on {
			c.track = track
		}
	}
}

// ShapeLookups returns how often the trace has had to look up the shape of a collective, up to the number that are kept.
func (c *Comm) ShapeLookups() int { return c.traced.oldest }
