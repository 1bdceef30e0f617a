package api

import "time"

// EventSandbox carries a LifecycleEvent. A project's stream also has EventStart, which comes
// first and is empty, EventGap with an EventsGap, and EventError.
const EventSandbox = "sandbox"

// LifecycleEvent is one change of state in a project's stream.
type LifecycleEvent struct {
	// ID resumes the stream just after this event.
	ID            string            `json:"-"`
	Sandbox       string            `json:"sandbox"`
	State         State             `json:"state" enum:"creating,running,pausing,paused,waking,suspending,suspended,restoring,failed,deleting,deleted"`
	PreviousState State             `json:"previous_state,omitempty" enum:"creating,running,pausing,paused,waking,suspending,suspended,restoring,failed,deleting" doc:"A sandbox's first event has none."`
	Reason        string            `json:"reason,omitempty"`
	At            time.Time         `json:"at"`
	UserID        string            `json:"user_id,omitempty"`
	Metadata      map[string]string `json:"metadata" doc:"As it was at the time."`
	ForkedFrom    string            `json:"forked_from,omitempty"`
}

// GapReason says why a stream cannot go on from where it was asked to.
type GapReason string

// The reasons for a gap.
const (
	// GapExpired is followed by the oldest events that are kept.
	GapExpired GapReason = "expired"
	// GapUnknownID is for another project's id, or one that a restored backup has undone. Only new events follow.
	GapUnknownID GapReason = "unknown_id"
)

// EventsGap says that events may have been missed, so that the sandboxes should be listed again.
type EventsGap struct {
	Reason GapReason `json:"reason" enum:"expired,unknown_id"`
}

// EventFilter narrows a project's stream, and says where it starts. The zero value is all events from now on.
type EventFilter struct {
	Sandbox, UserID string
	// After is an id that the stream gave.
	After string
	// Since leaves out earlier events. With no After, the stream starts there.
	Since time.Time
}
