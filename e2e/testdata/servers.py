"""The servers that the port tests reach. It imports little, since an emulated guest is slow."""
import _socket as socket, _thread, binascii, hashlib, os, sys

flooded = 0


def web(conn):
    reader = open(conn.fileno(), "rb", closefd=False)
    while head := b"".join(iter(lambda: reader.readline().rstrip(b"\r\n") + b"\n", b"\n")):
        path = head.split()[1]
        fields = dict(line.split(b": ", 1) for line in head.splitlines()[1:])
        if path == b"/socket":
            return websocket(conn, reader, fields[b"Sec-Websocket-Key"])
        if path == b"/duplex":
            conn.sendall(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
            while chunk := reader.read1():
                conn.sendall(chunk)
            return
        body = reader.read(int(fields.get(b"Content-Length", 0)))
        if path == b"/verbatim":
            return conn.sendall(body)
        if path == b"/endless":
            conn.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            return flood(conn)
        answer = b"%d" % flooded if path == b"/flooded" else head + body
        conn.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(answer), answer))


def websocket(conn, reader, key):
    accept = binascii.b2a_base64(hashlib.sha1(key + b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11").digest(), newline=False)
    conn.sendall(b"HTTP/1.1 101 OK\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Accept: %s\r\n\r\n" % accept)
    while header := reader.read(6):
        payload = bytes(b ^ header[2 + i % 4] for i, b in enumerate(reader.read(header[1] & 127)))
        conn.sendall(bytes([header[0], len(payload)]) + payload)


def echo(conn):
    conn.sendall(b"hello;")
    while data := conn.recv(65536):
        conn.sendall(data)
    conn.sendall(b";bye")


def flood(conn):
    global flooded
    while True:
        flooded += conn.send(bytes(65536))


def reset(conn):
    conn.recv(1)
    conn.sendall(b"last words")
    conn.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, (1).to_bytes(8, sys.byteorder))


def serve(conn, handle):
    try:
        handle(conn)
    except OSError:
        pass
    conn.close()


def accept(listener, handle):
    while True:
        _thread.start_new_thread(serve, (socket.socket(fileno=listener._accept()[0]), handle))


listeners = []
for address, port, handle in [
    ("127.0.0.1", 8000, web), ("::1", 8001, web), (sys.argv[1], 8002, web),
    ("127.0.0.1", 7000, echo), ("127.0.0.1", 7001, flood), ("127.0.0.1", 7002, reset), ("127.0.0.1", 7003, None),
]:
    listeners.append(socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET))
    listeners[-1].bind((address, port))
    listeners[-1].listen(1024)
    if handle:
        _thread.start_new_thread(accept, (listeners[-1], handle))
os.write(1, b"ready")
os.read(os.pipe()[0], 1)
