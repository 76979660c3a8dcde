package shmem

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/gompirun/gompi/internal/sys/limits"
)

// Every board but the world's has a record of who still needs it, from which any rank can tell when to
// free it, even if all its members have died. The record is at the board's offset in the range of records.
// It is a recordHeader, and then a holder for each member. Nobody maps records, since reading a freed one
// through a mapping would allocate its page again.
//
// Invariant: a board is freed only after each member has left it or is gone. A member writes its holder,
// and Reclaim sets its flag, before they read the record, so the last of them frees the board.
type recordHeader struct {
	Board   Extent
	Members int64
}

// A holder is unknownHolder, formerHolder, or 1 + the member's local rank.
type holder int64

const (
	unknownHolder holder = 0
	formerHolder  holder = -1

	recordHeaderSize, holderSize = 24, 8
)

func recordOf(boardAt int64) int64 { return boardAt - boardsAt + recordsAt }

func holderOf(boardAt int64, member int) int64 {
	return recordOf(boardAt) + recordHeaderSize + int64(member)*holderSize
}

func (s *Segment) createRecord(board Extent, members int) error {
	return s.write(recordOf(board.Offset), recordHeader{board, int64(members)}, make([]holder, members))
}

// SetBoardMembers says which local rank each member of a new board is, before any of them knows where it
// is. Otherwise that is known only once a member has mapped the board, and the board of one that dies
// before then is never freed.
func (s *Segment) SetBoardMembers(at int64, locals []int) error {
	holders := make([]holder, len(locals))
	for member, local := range locals {
		holders[member] = holder(1 + local)
	}
	return s.write(holderOf(at, 0), holders)
}

func (s *Segment) joinBoard(at int64, member int) error {
	if at == WorldBoardAt {
		return nil
	}
	return s.write(holderOf(at, member), holder(1+s.local))
}

func (s *Segment) leaveBoard(at int64, member int) error {
	if at == WorldBoardAt {
		return nil
	}
	if err := s.write(holderOf(at, member), formerHolder); err != nil {
		return err
	}
	return s.freeBoardIfUnused(at)
}

// FreeBoard frees a board that no member has mapped or ever will, unless it is free already.
func (s *Segment) FreeBoard(at int64) error {
	return s.freeBoardUnless(at, func(holder) bool { return false })
}

func (s *Segment) freeBoardIfUnused(at int64) error { return s.freeBoardUnless(at, s.needsBoard) }

// freeBoardUnless frees a board unless a member needs it. It does nothing if no board starts at the offset.
func (s *Segment) freeBoardUnless(at int64, needs func(holder) bool) error {
	var header recordHeader
	if err := s.read(recordOf(at), &header); err != nil || header.Board.Offset != at || header.Members == 0 {
		return err
	}
	holders := make([]holder, header.Members)
	if err := s.read(holderOf(at, 0), holders); err != nil || slices.ContainsFunc(holders, needs) {
		return err
	}
	if err := s.giveBack(header.Board); err != nil {
		return err
	}
	return s.giveBack(Extent{recordOf(at), header.Board.Size})
}

// othersHaveLeft reports whether all members of a board but the first have left it.
func (s *Segment) othersHaveLeft(at int64, members int) bool {
	holders := make([]holder, members-1)
	return s.read(holderOf(at, 1), holders) == nil && !slices.ContainsFunc(holders, func(h holder) bool { return h != formerHolder })
}

func (s *Segment) needsBoard(h holder) bool {
	return h == unknownHolder || h != formerHolder && !s.gone(int(h)-1)
}

// freeUnusedBoards frees all the boards of the host that no member needs.
func (s *Segment) freeUnusedBoards() error {
	for next := int64(recordsAt); ; next += wholePages(1) {
		var err error
		next, err = unix.Seek(int(s.file.Fd()), next, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) {
			return nil // there are no more records
		}
		if err == nil {
			err = s.freeBoardIfUnused(next - recordsAt + boardsAt)
		}
		if err != nil {
			return fmt.Errorf("freeing boards: %w", err)
		}
	}
}

// write stores values of fixed size one after the other.
func (s *Segment) write(offset int64, values ...any) (err error) {
	var b []byte
	for _, v := range values {
		if b, err = binary.Append(b, binary.NativeEndian, v); err != nil {
			return err
		}
	}
	_, err = s.file.WriteAt(b, offset)
	return limits.Explain(err)
}

func (s *Segment) read(offset int64, into any) error {
	return binary.Read(io.NewSectionReader(s.file, offset, int64(binary.Size(into))), binary.NativeEndian, into)
}
