package tcp

import (
	"context"
	"time"
)

const (
	// sampleEvery is the least time between two readings of the kernel's counts.
	sampleEvery = time.Millisecond
	// turnTime is how long one flow takes at least for a turn, so that a fast network gets long records.
	turnTime = 100 * time.Microsecond
	// stripesPerRank is how many stripes a rank dials by its own choice, for all its peers together. A rank that
	// sends to many peers has many flows without them.
	stripesPerRank = 128
	// Stripes that are retired, or could not be opened, are dialled again after firstRedial, and then ever less often.
	firstRedial = 250 * time.Millisecond
	// dialPatience is how long a measurement waits for the stripes that are being dialled.
	dialPatience = time.Second
)

// scaling is the part of a link that gives its outgoing direction the number of stripes that the tuner wants.
type scaling struct {
	tuner   tuner
	counted bool // the link is in the transport's striping
	spare   spareDescriptors
	logged  int // the number of sockets that was last logged

	sampledAt    time.Duration // 0 if the next sample only notes the counts
	primaryUsage usage
	writing      time.Duration // in long writes since the last sample

	dialling    bool
	cancelDials context.CancelFunc
	serial      uint32
	dialledAt   time.Duration
	dialledFor  int // the number of stripes that was wanted then
	redials     int // for that number
}

// noteLongWrite measures the link, and dials the stripes that it lacks.
func (l *peerLink) noteLongWrite(began, now time.Duration) {
	l.writing += now - began
	switch {
	case !l.tuner.measuring(now):
		l.sampledAt = 0
	case l.sampledAt != 0 && now-l.sampledAt < sampleEvery:
	case l.tuner.wanted == 0 && l.sendsPlainly():
		l.samplePrimary(now)
	case l.tuner.wanted > 0 && l.out.current != nil && l.out.followed && (!l.dialling || now-l.dialledAt > dialPatience):
		l.sampleStripes(now)
	default:
		l.sampledAt = 0
	}
	if l.tuner.wanted > 0 && !l.dialling {
		l.dialMissing(now)
	}
}

func (l *peerLink) samplePrimary(now time.Duration) {
	u := readUsage(l.out.primary.fd)
	if l.sampledAt != 0 || l.tuner.fixed > 0 {
		l.tuner.samplePrimary(u.since(l.primaryUsage), l.writing, now)
	}
	l.primaryUsage, l.sampledAt, l.writing = u, now, 0
	if l.tuner.wanted > 0 {
		l.spare, l.sampledAt, l.dialledFor = l.transport.spareDescriptors(), 0, 0
		l.out.turn = int(l.tuner.single * turnTime.Seconds())
		l.setCounted(true)
	}
}

// sampleStripes takes the stripes to have been busy for as long as the busiest of them, which is close enough
// since every long write is followed by a sample.
func (l *peerLink) sampleStripes(now time.Duration) {
	var all usage
	for _, s := range l.out.live {
		u := readUsage(s.fd)
		grown := u.since(s.usage)
		all.acked, all.busy, all.roundTrip, s.usage = all.acked+grown.acked, max(all.busy, grown.busy), u.roundTrip, u
	}
	if l.sampledAt != 0 {
		l.tuner.sampleStripes(all, len(l.out.live), now)
	}
	l.sampledAt = now
}

func (l *peerLink) setCounted(counted bool) {
	switch {
	case counted && !l.counted:
		l.transport.striping.Add(1)
	case l.counted && !counted:
		l.transport.striping.Add(-1)
	}
	l.counted = counted
}

// target returns the number of stripes that the tuner wants, within the link's share of those of the rank. Half
// of the descriptors for stripes are left to the peers' stripes.
func (l *peerLink) target() int {
	most := l.spare.stripes() / 2
	if l.tuner.fixed == 0 {
		most = min(most, stripesPerRank)
	}
	return min(l.tuner.wanted, most/max(int(l.transport.striping.Load()), 1))
}

func (l *peerLink) dialMissing(now time.Duration) {
	target := l.target()
	switch {
	case target > l.dialledFor:
		l.dialledFor, l.redials = target, 0
	case target > 1 && (target <= len(l.out.live) || !l.tuner.proven() || now < l.dialledAt+grown(firstRedial, l.redials)):
		return
	default:
		l.redials++
	}
	l.dialledAt = now
	free := l.out.freeSlots(target - len(l.out.live))
	if target < 2 || len(free) == 0 || !l.spare.allowsAnother(l.out.primary.fd) {
		if len(l.out.open) == 0 {
			l.tuner.giveUp(now)
			l.setCounted(false)
		}
		return
	}
	t := l.transport
	t.Logger.Debug("opening more sockets", "peer", l.peer, "sockets", target)
	ctx, cancel := context.WithCancel(t.dialling.Context())
	l.serial++
	l.dialling, l.cancelDials = true, cancel
	l.joins.setDialling(true)
	serial := l.serial
	if !t.dialling.Go(func() { t.dialStripes(ctx, l.linkID, &l.joins, serial, free) }) {
		l.joins.setDialling(false)
	}
}

// rescale takes in the stripes that have been dialled, and moves the stream to them or back.
func (l *peerLink) rescale(now time.Duration) error {
	o := &l.out
	if l.dialling {
		l.collectStripes()
	}
	l.tuner.expire(now)
	started := o.current != nil
	if l.tuner.wanted > 0 && (l.target() < 2 || !started && !l.dialling && len(o.live) < 2) {
		l.tuner.giveUp(now)
	}
	l.setCounted(l.tuner.wanted > 0)
	defer l.logChange()
	switch {
	case l.tuner.wanted > 0 && !started && len(o.live) > 1:
		return o.start()
	case l.tuner.wanted > 0 && len(o.live) > l.target():
		o.retire(o.live[len(o.live)-1])
		o.normalize()
	case l.tuner.wanted > 0 || l.dialling || len(o.live) == 0:
	case started:
		return o.finish()
	default:
		o.closeAll() // the stream has never been on them
	}
	return o.flush()
}

func (l *peerLink) collectStripes() {
	var dialled []*outStripe
	dialled, l.dialling = l.joins.collect()
	for _, s := range dialled {
		l.out.add(s)
	}
	if !l.dialling {
		l.cancelDials()
	}
}

// logChange logs the number of sockets when it has risen for good, and when it is 1 again.
func (l *peerLink) logChange() {
	switch logger, n := l.transport.Logger, len(l.out.live); {
	case l.tuner.proven() && !l.dialling && n > max(l.logged, 1):
		l.logged = n
		logger.Info("sending over several sockets", "peer", l.peer, "sockets", n)
	case l.tuner.wanted == 0 && n == 0 && l.dialledFor > 0:
		l.logged, l.dialledFor = 0, 0
		logger.Debug("sending over one socket again", "peer", l.peer)
	}
}

func (l *peerLink) stopScaling() {
	if l.dialling {
		l.cancelDials()
	}
	l.setCounted(false)
}
