// Package race tells Go's race detector of an order that it cannot see, since goroutines have established it through
// sockets or mapped memory. Everything may run concurrently.
package race

// Clock is a point at which goroutines synchronise. The zero value is ready.
type Clock struct{ _ uint64 }
