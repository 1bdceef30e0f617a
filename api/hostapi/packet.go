package hostapi

import (
	"encoding/json"
	"errors"
	"net"
	"os"
	"syscall"
)

const (
	maxPacketBytes = 16 << 10
	maxPacketFiles = 4
)

// send writes value as one packet, with descriptors.
func send(conn *net.UnixConn, value any, files ...syscall.Conn) error {
	packet, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return sendHolding(conn, packet, nil, files)
}

// sendHolding recurses, since a descriptor is valid only within its Control call.
func sendHolding(conn *net.UnixConn, packet []byte, held []int, rest []syscall.Conn) error {
	if len(rest) == 0 {
		_, _, err := conn.WriteMsgUnix(packet, syscall.UnixRights(held...), nil)
		return err
	}
	raw, err := rest[0].SyscallConn()
	if err != nil {
		return err
	}
	var sendErr error
	err = raw.Control(func(fd uintptr) { sendErr = sendHolding(conn, packet, append(held, int(fd)), rest[1:]) })
	return errors.Join(err, sendErr)
}

// receive reads what send wrote.
func receive(conn *net.UnixConn, into any) (files []*os.File, err error) {
	packet, control := make([]byte, maxPacketBytes), make([]byte, syscall.CmsgSpace(4*maxPacketFiles))
	n, controlBytes, flags, _, err := conn.ReadMsgUnix(packet, control)
	if err != nil {
		return nil, err
	}
	messages, _ := syscall.ParseSocketControlMessage(control[:controlBytes])
	for _, message := range messages {
		fds, _ := syscall.ParseUnixRights(&message)
		for _, fd := range fds {
			files = append(files, os.NewFile(uintptr(fd), "passed"))
		}
	}
	if err = json.Unmarshal(packet[:n], into); flags&syscall.MSG_CTRUNC != 0 {
		err = errors.New("the descriptors did not arrive; is the open-file limit reached?")
	}
	if err != nil {
		closeAll(files)
		return nil, err
	}
	return files, nil
}

func closeAll(files []*os.File) {
	for _, file := range files {
		_ = file.Close()
	}
}
