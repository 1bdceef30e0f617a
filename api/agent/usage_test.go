package agent

import (
	"context"
	"errors"
	"testing"
)

type answering string

func (a answering) RoundTrip(_ context.Context, _ Frame, receive func(Frame) error) error {
	return receive(newFrame(KindResult, []byte(a)))
}

func TestUsageRefusesFiguresThatNoMachineHas(t *testing.T) {
	for answer, want := range map[answering]error{
		`{"tasks": 9007199254740992}`:          nil,
		`{"tasks": 9007199254740993}`:          ErrProtocol,
		`{"disk_bytes": 18446744073709551615}`: ErrProtocol,
		`{"memory_bytes": -1}`:                 ErrProtocol,
		`{"oom_kills": "many"}`:                ErrProtocol,
	} {
		if _, err := (Client{answer}).Usage(t.Context()); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", answer, err, want)
		}
	}
}
