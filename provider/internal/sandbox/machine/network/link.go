package network

import (
	"bufio"
	"encoding/binary"
	"io"
)

const (
	// maxFrame is the largest frame that QEMU sends.
	maxFrame = 4096 + 65536
	// queueLength is how many frames wait for a slow reader before more are dropped.
	queueLength = 1024
	bufferSize  = 128 << 10
)

// A link carries Ethernet frames over a stream, each after its length in four bytes.
type link struct {
	stream io.ReadWriteCloser
	queue  chan []byte
	closed chan struct{}
}

func newLink(stream io.ReadWriteCloser) *link {
	l := &link{stream: stream, queue: make(chan []byte, queueLength), closed: make(chan struct{})}
	go l.write()
	return l
}

// frames yields what arrives, until the stream ends. The caller may keep each frame.
func (l *link) frames(yield func([]byte) bool) {
	reader := bufio.NewReaderSize(l.stream, bufferSize)
	var header [4]byte
	for {
		_, err := io.ReadFull(reader, header[:])
		length := binary.BigEndian.Uint32(header[:])
		if err != nil || length > maxFrame {
			return
		}
		frame := make([]byte, length)
		if _, err := io.ReadFull(reader, frame); err != nil || !yield(frame) {
			return
		}
	}
}

// send queues a frame, unless it is nil. It never waits: QEMU stops reading while a guest has no driver for its
// interface, and that must not hold up the other guests.
func (l *link) send(frame []byte) {
	if frame == nil {
		return
	}
	select {
	case l.queue <- frame:
	default:
	}
}

// write ignores errors, because a stream fails only when its QEMU has ended, and then the link is closed.
func (l *link) write() {
	writer := bufio.NewWriterSize(l.stream, bufferSize)
	for {
		select {
		case frame := <-l.queue:
			_, _ = writer.Write(binary.BigEndian.AppendUint32(writer.AvailableBuffer(), uint32(len(frame))))
			_, _ = writer.Write(frame)
			if len(l.queue) == 0 {
				_ = writer.Flush()
			}
		case <-l.closed:
			return
		}
	}
}

func (l *link) close() {
	close(l.closed)
	l.stream.Close()
}
