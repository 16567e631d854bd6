package machine

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"

	"github.com/ulikunitz/xz"
)

// A Disk is known by its ID, and keeps its contents until Host.RemoveDisk.
type Disk struct {
	ID        string
	Gigabytes int
	// Image is the slug or URL that a boot disk is made from. A data disk has none.
	Image string
}

func (d Disk) bytes() int64 { return int64(d.Gigabytes) << 30 }

// An image is an uncompressed file that QEMU can read.
type image struct {
	path   string
	Format string `json:"format"`
	Size   int64  `json:"virtual-size"`
}

func (h *Host) openImage(ctx context.Context, name string) (image, error) {
	path, err := filepath.Abs(name)
	if err != nil {
		return image{}, err
	}
	if info, err := os.Stat(path); err != nil {
		return image{}, err
	} else if !info.Mode().IsRegular() || info.Size() == 0 {
		return image{}, fmt.Errorf("%s is empty or not a file", path)
	}
	if path, err = h.uncompressed(ctx, path); err != nil {
		return image{}, fmt.Errorf("reading %s: %w", name, err)
	}
	found := image{path: path}
	info, err := h.qemuImg(ctx, "info", "--output=json", path)
	if err == nil {
		err = json.Unmarshal(info, &found)
	}
	if err != nil {
		return image{}, err
	}
	if found.Format != "qcow2" && found.Format != "raw" {
		return image{}, fmt.Errorf("%s is %s, and Fluence takes qcow2 and raw: use qemu-img convert", name, found.Format)
	}
	bootable, err := h.hasBootSignature(ctx, found)
	if err == nil && !bootable {
		err = fmt.Errorf("%s has no partition table or boot sector: "+
			"give a disk image, as qcow2 or raw, plain or compressed with xz or gzip", name)
	}
	return found, err
}

// hasBootSignature reports whether an image's first sector ends as with MBR and GPT alike. QEMU takes any unknown
// file for a raw image, such as an archive or a web server's error page, and the machine would then hang in silence.
func (h *Host) hasBootSignature(ctx context.Context, i image) (bool, error) {
	path := filepath.Join(h.dir.Path, "first-sector")
	defer os.Remove(path)
	if _, err := h.qemuImg(ctx, "dd", "-f", i.Format, "bs=512", "count=1", "if="+i.path, "of="+path); err != nil {
		return false, err
	}
	sector, err := os.ReadFile(path)
	return bytes.HasSuffix(sector, []byte{0x55, 0xaa}), err
}

// uncompressed returns path, or that of an unpacked copy if the file is compressed with xz or gzip.
func (h *Host) uncompressed(ctx context.Context, path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	packed := bufio.NewReader(file)
	var content io.Reader
	switch magic, _ := packed.Peek(6); { // a shorter file matches neither
	case bytes.HasPrefix(magic, []byte("\xfd7zXZ\x00")):
		content, err = xz.NewReader(packed)
	case bytes.HasPrefix(magic, []byte("\x1f\x8b")):
		content, err = gzip.NewReader(packed)
	default:
		return path, nil
	}
	if err != nil {
		return "", err
	}
	h.options.Log.Info("unpacking an image", "file", path)
	unpacked, err := os.CreateTemp(h.dir.Path, "image-")
	if err != nil {
		return "", err
	}
	return unpacked.Name(), errors.Join(copySparse(ctx, unpacked, content), unpacked.Close())
}

// copySparse leaves a hole for each block of zeros, which make up most of a raw image.
func copySparse(ctx context.Context, to *os.File, from io.Reader) error {
	const blockSize = 64 << 10
	var block bytes.Buffer
	zeros := make([]byte, blockSize)
	for offset := int64(0); ctx.Err() == nil; offset += blockSize {
		block.Reset()
		length, err := block.ReadFrom(io.LimitReader(from, blockSize))
		if err == nil && !bytes.Equal(block.Bytes(), zeros[:length]) {
			_, err = to.WriteAt(block.Bytes(), offset)
		}
		if err != nil {
			return err
		}
		if length < blockSize {
			return to.Truncate(offset + length)
		}
	}
	return ctx.Err()
}

func (h *Host) qemuImg(ctx context.Context, args ...string) ([]byte, error) {
	var stderr bytes.Buffer
	cmd := h.dir.Command(ctx, imageProgram, args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w: %s", imageProgram, args[0], err, bytes.TrimSpace(stderr.Bytes()))
	}
	return out, nil
}

func (h *Host) diskPath(id string) string { return filepath.Join(h.dir.Path, id+".qcow2") }

// prepareDisk creates the file of a disk that no machine is using, or grows it to the disk's size.
func (h *Host) prepareDisk(ctx context.Context, d Disk) error {
	path, size := h.diskPath(d.ID), strconv.FormatInt(d.bytes(), 10)
	if _, err := os.Stat(path); err == nil {
		_, err = h.qemuImg(ctx, "resize", "-f", "qcow2", path, size)
		return err
	}
	args := []string{"create", "-f", "qcow2"}
	if d.Image != "" {
		base, known := h.images[d.Image]
		if !known {
			return fmt.Errorf("no file stands for the image %[1]s: start the sandbox with --image %[1]s=FILE", d.Image)
		}
		if base.Size > d.bytes() {
			return fmt.Errorf("the image %s holds %.1f GB, and does not fit a boot disk of %d GB",
				d.Image, float64(base.Size)/(1<<30), d.Gigabytes)
		}
		args = append(args, "-b", base.path, "-F", base.Format)
	}
	_, err := h.qemuImg(ctx, append(args, path, size)...)
	return err
}

// RemoveDisk deletes a disk's contents.
func (h *Host) RemoveDisk(id string) error { return os.RemoveAll(h.diskPath(id)) }
