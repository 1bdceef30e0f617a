package driver

import (
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/yurt-sandbox/yurt/driver/nomadpb"
)

// events fans task events out to Nomad. They are advisory, so a listener that
// falls behind misses some and never holds up a start.
type events struct {
	listeners sync.Map
}

func (e *events) publish(t *nomadpb.Task, message string) {
	event := &nomadpb.Event{TaskId: t.GetId(), AllocId: t.GetAllocId(), TaskName: t.GetName(), At: timestamppb.Now(), Message: message}
	for listener := range e.listeners.Range {
		select {
		case listener.(chan *nomadpb.Event) <- event:
		default:
		}
	}
}

func (d *driver) TaskEvents(_ *empty, stream grpc.ServerStreamingServer[nomadpb.Event]) error {
	listener := make(chan *nomadpb.Event, 256)
	d.events.listeners.Store(listener, nil)
	defer d.events.listeners.Delete(listener)
	for {
		select {
		case event := <-listener:
			if err := stream.Send(event); err != nil {
				return err
			}
		case <-stream.Context().Done():
			return nil
		}
	}
}
