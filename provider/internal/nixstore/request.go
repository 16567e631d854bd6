package nixstore

import "encoding/binary"

const (
	clientMagic = 0x390c9deb
	serverMagic = 0x5452eecb

	// Version 2.5 brought the import that streams and keeps signatures.
	oldestVersion = 0x205
	ourVersion    = 0x207

	commandValid   = 1
	commandInfos   = 2
	commandDump    = 3
	commandClosure = 7
	commandImport  = 9
)

// A Request is any number of commands for `nix-store --serve`. The server answers
// them in order, so they can all be sent before the first answer is read.
// Each method appends one command, and names the method of Replies that reads its answer.
type Request []byte

// Hello opens a conversation. See Replies.Hello.
func (r Request) Hello() Request { return r.number(clientMagic).number(ourVersion) }

// Valid asks which paths are in the store. A server started with --write also
// keeps all of them, present or not, from garbage collection until it exits. See Replies.Paths.
func (r Request) Valid(paths []Path) Request {
	return appendList(r.number(commandValid).number(1).number(0), paths)
}

// Substitute is like Valid, but the server first fetches what it can from its binary caches.
func (r Request) Substitute(paths []Path) Request {
	return appendList(r.number(commandValid).number(1).number(1), paths)
}

// Infos asks about paths, leaving out those that are not in the store. See Replies.Infos.
func (r Request) Infos(paths []Path) Request { return appendList(r.number(commandInfos), paths) }

// Closure asks for valid paths and all that they refer to. See Replies.Paths.
func (r Request) Closure(paths []Path) Request {
	return appendList(r.number(commandClosure).number(0), paths)
}

// Dump asks for the archive of a valid path. See Replies.Archive.
func (r Request) Dump(path Path) Request { return r.number(commandDump).text(string(path)) }

// Import adds a path whose references are valid. Its archive must follow on the stream. See Replies.Imported.
func (r Request) Import(info Info) Request {
	const registeredNow, builtElsewhere = 0, 0
	r = r.number(commandImport).text(string(info.Path)).text(string(info.Deriver)).text(info.NarHash)
	r = appendList(r, info.References).number(registeredNow).number(uint64(info.NarSize)).number(builtElsewhere)
	return appendList(r, info.Signatures).text(info.ContentAddress)
}

func (r Request) number(n uint64) Request { return binary.LittleEndian.AppendUint64(r, n) }

func (r Request) text(s string) Request {
	r = append(r.number(uint64(len(s))), s...)
	return append(r, make([]byte, padding(int64(len(s))))...)
}

func appendList[T ~string](r Request, items []T) Request {
	r = r.number(uint64(len(items)))
	for _, item := range items {
		r = r.text(string(item))
	}
	return r
}

// padding returns the zeros that fill a string up to a multiple of eight bytes.
func padding(length int64) int64 { return -length & 7 }
