package egress

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"strings"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"

	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func TestBidirectionalGRPCWithACredential(t *testing.T) {
	w := newWorld(t, options{})
	var seen journal
	echo := func(_ any, stream grpc.ServerStream) error {
		key := strings.Join(metadata.ValueFromIncomingContext(stream.Context(), "authorization"), ",")
		seen.add(key)
		_ = stream.SendHeader(metadata.Pairs("echo", key))
		stream.SetTrailer(metadata.Pairs("echo", key))
		for message := new(wrapperspb.StringValue); stream.RecvMsg(message) == nil; {
			_ = stream.SendMsg(wrapperspb.String(message.Value + key))
		}
		return status.Error(codes.Aborted, key)
	}
	server := grpc.NewServer(grpc.UnknownServiceHandler(echo), grpc.Creds(credentials.NewServerTLSFromCert(new(originIdentity().certificate))))
	go func() { _ = server.Serve(w.listener) }()
	defer server.Stop()

	g := w.newGuest().withCredential()
	conn := Must(grpc.NewClient("passthrough:///"+g.address, grpc.WithNoProxy(), grpc.WithTransportCredentials(credentials.NewTLS(g.trust()))))(t)
	defer conn.Close()
	ctx := metadata.AppendToOutgoingContext(t.Context(), "authorization", "Bearer placeholder")
	stream := Must(conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, "/test.Echo/Chat"))(t)
	Equal(t, "the header", strings.Join(Must(stream.Header())(t).Get("echo"), ","), "Bearer "+masked)
	// Each message waits for the last one's answer, and the largest exceed every window.
	var reply wrapperspb.StringValue
	for size := 1; size <= 2*mib; size *= 8 {
		text := strings.Repeat("m", size)
		Check(t, stream.SendMsg(wrapperspb.String(text)))
		Check(t, stream.RecvMsg(&reply))
		Equal(t, "the answer", reply.Value, text+"Bearer "+masked)
	}
	Check(t, stream.CloseSend())
	end := status.Convert(stream.RecvMsg(&reply))
	Equal(t, "the code", end.Code(), codes.Aborted)
	Equal(t, "the status", end.Message(), "Bearer "+masked)
	Equal(t, "the trailer", strings.Join(stream.Trailer().Get("echo"), ","), "Bearer "+masked)
	Equal(t, "what the origin got", seen.text(), "Bearer "+secret)
}

func TestFullDuplexHTTP1(t *testing.T) {
	w := newWorld(t, options{})
	w.serve(overHTTP1, func(out http.ResponseWriter, in *http.Request) {
		_ = http.NewResponseController(out).EnableFullDuplex()
		flush(out)
		for lines := bufio.NewScanner(in.Body); lines.Scan(); flush(out) {
			fmt.Fprintln(out, "heard", lines.Text())
		}
	})
	for _, g := range []*guest{w.newGuest(), w.newGuest().withCredential()} {
		c := g.client(overHTTP1)
		body, speak := io.Pipe()
		reply := Must(c.RoundTrip(c.request(http.MethodPost, "/", body)))(t)
		answers := bufio.NewReader(reply.Body)
		for i := range 20 {
			Must(fmt.Fprintln(speak, i))(t)
			Equal(t, "the answer", Must(answers.ReadString('\n'))(t), fmt.Sprintln("heard", i))
		}
		Check(t, speak.Close())
		Equal(t, "the rest", string(Must(io.ReadAll(answers))(t)), "")
	}
}

type watchedReader struct {
	io.Reader
	read atomic.Bool
}

func (r *watchedReader) Read(p []byte) (int, error) {
	r.read.Store(true)
	return r.Reader.Read(p)
}

func TestExpectContinueIsTheOriginsToAnswer(t *testing.T) {
	overEach(t, func(t *testing.T, v wire) {
		w := newWorld(t, options{})
		w.serve(v, func(out http.ResponseWriter, in *http.Request) {
			if in.URL.Path == "/unwanted" {
				out.WriteHeader(http.StatusRequestEntityTooLarge)
				return
			}
			body, _ := io.ReadAll(in.Body)
			_, _ = out.Write(body)
		})
		c := w.newGuest().withCredential().client(overHTTP1)
		put := func(path string) (_ result, bodySent bool) {
			body := &watchedReader{Reader: strings.NewReader("content")}
			request := c.request(http.MethodPut, path, body)
			request.ContentLength, request.Header["Expect"] = int64(len("content")), []string{"100-continue"}
			return c.send(request), body.read.Load()
		}
		wanted, _ := put("/wanted")
		Equal(t, "the echo", wanted.body, "content")
		// The gateway stops waiting for a slow origin, so one try may send the body.
		Eventually(t, func() error {
			unwanted, bodySent := put("/unwanted")
			if bodySent || unwanted.status != http.StatusRequestEntityTooLarge {
				return fmt.Errorf("an unwanted upload got %d, and its body was sent: %t", unwanted.status, bodySent)
			}
			return nil
		})
	}, overHTTP1, overHTTP2)
}

func TestInformationalRepliesAreScrubbed(t *testing.T) {
	overEach(t, func(t *testing.T, v wire) {
		w := newWorld(t, options{})
		w.serve(v, func(out http.ResponseWriter, in *http.Request) {
			out.Header().Set("Link", in.Header.Get("Authorization"))
			out.Header().Set("X-"+secret, "in a name")
			out.WriteHeader(http.StatusProcessing)
			out.WriteHeader(http.StatusEarlyHints)
			clear(out.Header())
			sayOK(out, in)
		})
		var early journal
		c := w.newGuest().withCredential().client(v)
		ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{Got1xxResponse: func(code int, header textproto.MIMEHeader) error {
			early.add(fmt.Sprint(code, header))
			return nil
		}})
		final := c.send(c.request(http.MethodGet, "/", nil).WithContext(ctx))
		Equal(t, "the early replies", early.text(), fmt.Sprintf("102 map[Link:[Bearer %s]]; 103 map[Link:[Bearer %[1]s]]", masked))
		Equal(t, "the final body", final.body, "ok")
		Equal(t, "the final Link", final.header.Get("Link"), "")
	}, overHTTP1, overHTTP2)
}
