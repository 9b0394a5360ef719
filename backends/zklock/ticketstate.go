package zklock

// A ticket's state has two main parts, which change independently: its stage is what
// the server has, and its intent is what we want. nextChange closes the gap.

// stage is how far a ticket's node has come.
//
//	from      to        when                                          in
//	unsent    creating  its create is planned                         planCreates
//	unsent    gone      it leaves                                     leave
//	creating  waiting   the create is made                            created
//	creating  unsent    the write is rejected                         undo
//	creating  unsure    the write gets no answer                      unanswered
//	unsure    waiting   a listing has the node, which is then deleted findUnsure
//	unsure    gone      a listing lacks it                            findUnsure
//	waiting   granted   the nodes ahead of it allow                   grant
//	any       gone      its node is deleted, or the session ends      forget
type stage uint8

const (
	unsent stage = iota
	creating
	unsure
	waiting
	granted
	gone
)

// intent is what is to become of a ticket. Only an active one is ever granted, or
// told Lost or Failed.
//
//	from    to       when                                                in
//	active  revoked  it is told Lost or Failed                           revoke
//	active  kept     it is granted, and released with a time to keep it  release
//	any     leaving  it is released or fails, or its time is up          leave
//
// A revoked holder keeps its node until it is released, so that its work has stopped
// before the next enters.
type intent uint8

const (
	active intent = iota
	revoked
	kept
	leaving
)

// watchState says whether we would hear of a change to a ticket's own node.
//
//	from         to           when                           in
//	unwatched    watchQueued  a watch is wanted              watch
//	watchQueued  unwatched    the request is sent            addOwnWatches
//	any          watched      it is answered before it fires look.apply
//	watched      watchQueued  the node has changed           watchAgain
type watchState uint8

const (
	unwatched watchState = iota
	watchQueued
	watched
)

// fate is what Release can say of a granted ticket whose node is not there.
type fate uint8

const (
	intact       fate = iota
	maybeDeleted      // by a request of ours that got no answer, so it is no loss
	vanished          // before Release, which answers ErrGone
)

// nextChange returns what a ticket's node needs. outdated says that its note or its
// record is not as we want it.
func nextChange(s stage, i intent, outdated bool) change {
	switch {
	case s == unsent:
		return createNode
	case s != waiting && s != granted:
		return noChange
	case i == leaving:
		return deleteNode
	case outdated && i != revoked: // an update would erase Break's mark
		return updateNode
	}
	return noChange
}
