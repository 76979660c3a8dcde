package offload

import "slices"

// Devices returns those that are open.
func Devices() []*Device {
	registry.mu.Lock()
	defer registry.mu.Unlock()
	return slices.Clone(registry.open)
}
