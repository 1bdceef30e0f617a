package scrub

import (
	"context"
	"encoding/binary"
	"io"
	"net/http"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"

	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func message(flags byte, payload string) string {
	return string(binary.BigEndian.AppendUint32([]byte{flags}, uint32(len(payload)))) + payload
}

func TestGRPCFraming(t *testing.T) {
	for _, c := range []struct {
		name, stream, want string
		err                error
	}{
		{"secret", message(0, "") + message(0, secret), message(0, "") + message(0, stars), nil},
		{"twin", message(0, twin), message(0, twin), nil},
		{"trailers", message(0x80, secret), message(0x80, stars), nil},
		{"two messages", message(0, secret[:9]) + message(0, secret[9:]), message(0, secret[:9]) + message(0, stars[9:]), nil},
		{"compressed", message(0, "ok") + message(1, secret), message(0, "ok"), errUnreadableMessage},
		{"compressed trailers", message(0x81, secret), "", errUnreadableMessage},
		{"not framed", secret, "", errUnreadableMessage},
		{"cut prefix", message(0, secret)[:3], "", io.ErrUnexpectedEOF},
		{"cut message", message(0, secret)[:20], message(0, secret)[:5], io.ErrUnexpectedEOF},
	} {
		for size := 1; size <= len(c.stream); size++ {
			got, err := filterInChunks(&grpcFilter{masker: newMasker(scrubber.needles)}, []byte(c.stream), size)
			Equal(t, c.name, string(got), c.want)
			Equal(t, c.name+" error", err, c.err)
		}
	}
}

func TestWhichTypesAreFramed(t *testing.T) {
	for contentType, framed := range map[string]bool{
		"application/grpc":           true,
		"Application/GRPC-web+proto": true,
		"application/connect+json":   true,
		"application/grpc-web-text":  false,
		"application/json":           false,
	} {
		_, err := io.ReadAll(reply(t, strings.NewReader(message(1, "x")), "Content-Type", contentType).Body)
		Equal(t, "refusal of a compressed "+contentType, err != nil, framed)
	}
}

func TestGRPCThroughTheProxy(t *testing.T) {
	origin := grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		for {
			var text wrapperspb.StringValue
			if stream.RecvMsg(&text) != nil || stream.SendMsg(&text) != nil {
				return status.Error(codes.Unauthenticated, "bad key "+secret)
			}
		}
	}))
	proxy := proxyTo(t, true, origin.ServeHTTP)
	trust := credentials.NewTLS(proxy.Client().Transport.(*http.Transport).TLSClientConfig)
	conn := Must(grpc.NewClient("passthrough:///"+proxy.Listener.Addr().String(), grpc.WithTransportCredentials(trust)))(t)
	defer conn.Close()
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	defer cancel()

	stream := Must(conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, "/test/Echo"))(t)
	var got wrapperspb.StringValue
	for sent, want := range map[string]string{secret: stars, twin: twin, secret[:20]: secret[:20]} {
		Check(t, stream.SendMsg(wrapperspb.String(sent)))
		Check(t, stream.RecvMsg(&got))
		Equal(t, "the echo", got.Value, want)
	}
	Check(t, stream.CloseSend())
	Equal(t, "the status", status.Convert(stream.RecvMsg(&got)).Message(), "bad key "+stars)
}

func FuzzGRPC(f *testing.F) {
	f.Add([]byte(message(0, "xabab")+message(0x80, "ab")+message(1, "abab")), uint8(2))
	set := newNeedleSet([]string{"abab"})
	f.Fuzz(func(t *testing.T, stream []byte, size uint8) {
		got, err := filterInChunks(&grpcFilter{masker: newMasker(set)}, stream, int(size)+1)
		var payloads string
		for len(stream) >= grpcPrefixSize && stream[0]&^grpcReadableFlags == 0 {
			end := grpcPrefixSize + int(binary.BigEndian.Uint32(stream[1:]))
			if end > len(stream) {
				break
			}
			before := len(payloads)
			payloads += string(stream[grpcPrefixSize:end])
			Equal(t, "a message", string(got[:end]), message(stream[0], maskByBruteForce(set.sorted, payloads)[before:]))
			stream, got = stream[end:], got[end:]
		}
		Equal(t, "failure", err != nil, len(stream) > 0)
	})
}
