// Package internal holds the source of the packages that shape the protocol between ranks, from which
// package job derives the protocol's identity. It is here because a package can embed only the files
// in and below its own folder.
package internal

import "embed"

// ProtocolSource is all the code of those packages. A pattern cannot leave out test files, so each takes
// the names that do not end in "t.go", and the others are listed. A test in package job fails if a file
// or a package is missing.
//
//go:embed coll/*[^t].go
//go:embed coll/algorithm/*[^t].go coll/algorithm/cost.go
//go:embed coll/call/*[^t].go
//go:embed coll/executor/*[^t].go coll/executor/layout.go
//go:embed coll/intranode/*[^t].go
//go:embed coll/schedule/*[^t].go coll/schedule/placement.go
//go:embed communicator/*[^t].go communicator/init.go communicator/request.go communicator/split.go
//go:embed communicator/longwait.go communicator/wait.go
//go:embed communicator/govalue/*[^t].go
//go:embed communicator/group/*[^t].go
//go:embed fault/*[^t].go fault/fault.go
//go:embed fold/*[^t].go fold/element.go
//go:embed fold/exact/*[^t].go
//go:embed job/*[^t].go job/abort.go
//go:embed job/control/*[^t].go
//go:embed job/control/agreement/*[^t].go
//go:embed job/netcost/*[^t].go
//go:embed job/control/overlay/*[^t].go
//go:embed job/topology/*[^t].go
//go:embed offload/*[^t].go offload/event.go offload/export.go offload/host.go
//go:embed offload/costmodel/*[^t].go
//go:embed offload/driver/*[^t].go
//go:embed offload/kernelplan/*[^t].go offload/kernelplan/extent.go offload/kernelplan/variant.go
//go:embed offload/strided/*[^t].go
//go:embed p2p/*[^t].go p2p/context.go p2p/endpoint.go p2p/request.go
//go:embed p2p/link/*[^t].go
//go:embed p2p/match/*[^t].go
//go:embed shmem/*[^t].go shmem/segment.go
//go:embed wire/*[^t].go
var ProtocolSource embed.FS
