package machine

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"os"
)

// writeMemoryClearer writes an ELF file that holds nothing but two segments of zeros. QEMU's loader device writes
// them at each reset, which clears the memory that the firmware and Linux use first.
//
// The emulator keeps its translations of the last boot's code until that code is overwritten, and checks each write
// to a page that has one. Without the clearing, those checks make a reboot take twice as long as the first boot.
// Clearing all of the memory would make this machine provide all of it.
func writeMemoryClearer(path string, memoryMB int) error {
	const mib = 1 << 20
	// The firmware works at the top of the memory below 2 GiB, and Linux from the bottom up.
	top := uint64(min(memoryMB, 2048)) * mib
	bottomEnd := min(256*mib, top/2)
	topSize := min(128*mib, top/2)
	segments := []elf.Prog64{
		zeroSegment(mib, bottomEnd-mib),
		zeroSegment(top-topSize, topSize),
	}

	headerSize := binary.Size(elf.Header64{})
	header := elf.Header64{
		Type:      uint16(elf.ET_EXEC),
		Machine:   uint16(elf.EM_X86_64),
		Version:   uint32(elf.EV_CURRENT),
		Ehsize:    uint16(headerSize),
		Phoff:     uint64(headerSize),
		Phentsize: uint16(binary.Size(elf.Prog64{})),
		Phnum:     uint16(len(segments)),
	}
	copy(header.Ident[:], elf.ELFMAG)
	header.Ident[elf.EI_CLASS] = byte(elf.ELFCLASS64)
	header.Ident[elf.EI_DATA] = byte(elf.ELFDATA2LSB)
	header.Ident[elf.EI_VERSION] = byte(elf.EV_CURRENT)

	var file bytes.Buffer
	return errors.Join(
		binary.Write(&file, binary.LittleEndian, header),
		binary.Write(&file, binary.LittleEndian, segments),
		os.WriteFile(path, file.Bytes(), 0o600),
	)
}

// zeroSegment takes its first byte from the header's padding, because QEMU skips a segment with no byte in the file.
func zeroSegment(address, size uint64) elf.Prog64 {
	return elf.Prog64{Type: uint32(elf.PT_LOAD), Paddr: address, Memsz: size, Off: elf.EI_PAD, Filesz: 1}
}
