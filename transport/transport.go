// Package transport holds the ways in which ranks exchange bytes. Its packages shm and tcp each
// make a [Transport] with options, which a program gives to comm.Init as Config.Links.
//
// Most programs need none of this: by default, the ranks of a host use shared memory and all
// others use TCP.
package transport

import (
	"github.com/gompirun/gompi/internal/p2p/link"
	"github.com/gompirun/gompi/internal/sys/opaque"
)

// Transport is a kind of link between ranks, with its options. It holds no resources and never
// changes, so any number of jobs and goroutines may use one.
type Transport struct{ providerBox }

type providerBox = opaque.Box[link.Provider]
