package delta

import (
	"encoding/binary"
	"hash/crc32"
	"io"
	"math/bits"
)

// POSIX cksum has the polynomial of hash/crc32, but takes the bits of each byte in the opposite order.
// Data is therefore mirrored as it is read, which lets the processor's CRC instructions do whole blocks.
// A "sum" in this package is the CRC of mirrored bytes, with none of cksum's final steps.

// A mirror reverses the bits of each byte that it reads.
type mirror struct{ io.Reader }

func (m mirror) Read(p []byte) (int, error) {
	n, err := m.Reader.Read(p)
	rest := p[:n]
	for ; len(rest) >= 8; rest = rest[8:] {
		binary.BigEndian.PutUint64(rest, bits.Reverse64(binary.LittleEndian.Uint64(rest)))
	}
	for i, b := range rest {
		rest[i] = bits.Reverse8(b)
	}
	return n, err
}

func sumOf(mirrored []byte) uint32 { return ^crc32.Update(^uint32(0), crc32.IEEETable, mirrored) }

// fromCksum returns the sum of a block from what cksum prints for it. After the data,
// cksum takes in the size, lowest byte first, and then inverts the result. This undoes both.
func fromCksum(printed uint32, size int) uint32 {
	sum := bits.Reverse32(^printed)
	for i := (bits.Len(uint(size))+7)/8 - 1; i >= 0; i-- {
		for range 8 {
			carry := sum >> 31
			sum = (sum^carry*crc32.IEEE)<<1 | carry
		}
		sum ^= uint32(bits.Reverse8(byte(size >> (8 * i))))
	}
	return sum
}

// A roller moves the sum of a block forward by a byte. It holds what each byte adds to a sum as it leaves the block.
type roller [256]uint32

func newRoller(blockSize int) *roller {
	r := new(roller)
	block := make([]byte, blockSize+1)
	// A CRC is linear, so the bytes of one bit give all the others.
	for bit := 1; bit < len(r); bit *= 2 {
		block[0] = byte(bit)
		sum := sumOf(block)
		for low := range bit {
			r[bit+low] = sum ^ r[low]
		}
	}
	return r
}

func (r *roller) roll(sum uint32, leaving, entering byte) uint32 {
	return crc32.IEEETable[byte(sum)^entering] ^ sum>>8 ^ r[leaving]
}
