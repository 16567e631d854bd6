package push

import "fmt"

const (
	// These bound what is compressed in one piece.
	smallestParcel, largestParcel = 512 << 10, 8 << 20

	// A buffer begins with room for the line that announces it.
	headerSize = 16
	// What does not compress grows a little.
	slack = 64 << 10
)

var buffers = shelf[[]byte]{room: 4}

func newBuffer(size int) []byte {
	capacity := smallestParcel
	for capacity < size {
		capacity *= 2
	}
	if buffer, ok := buffers.take(func(b []byte) bool { return cap(b) == capacity+slack }); ok {
		return buffer[:headerSize]
	}
	return make([]byte, headerSize, capacity+slack)
}

// recycle takes back a buffer, and ignores a bare instruction.
func recycle(buffer []byte) {
	if cap(buffer) > smallestParcel {
		buffers.put(buffer)
	}
}

// label fills in a buffer's first line.
func label(instruction string, buffer []byte) []byte {
	copy(buffer, fmt.Sprintf("%-5s %9d\n", instruction, len(buffer)-headerSize))
	return buffer
}

// A parcel is an instruction for import.sh with its data, which is complete once ready is closed.
type parcel struct {
	data  []byte
	ready chan struct{}
}

func plainParcel(data []byte) *parcel {
	p := &parcel{data: data, ready: make(chan struct{})}
	close(p.ready)
	return p
}

// compressedParcel takes over a buffer and compresses it in the background.
func compressedParcel(instruction string, buffer []byte, level *level) *parcel {
	p := &parcel{ready: make(chan struct{})}
	go func() {
		defer close(p.ready)
		p.data = label(instruction, level.compress(buffer[headerSize:]))
		recycle(buffer)
	}()
	return p
}
