package subprocess

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
)

func TestOutputAndLogAreKeptApart(t *testing.T) {
	var stdout bytes.Buffer
	var log []string
	err := Command{
		Program: "sh",
		Args:    []string{"-c", `echo "$WORD"; printf '\033[31mone\033[0m\r\ntwo' >&2`},
		Env:     []string{"WORD=result"},
		Stdout:  &stdout,
		Log:     func(line string) { log = append(log, line) },
	}.Run(t.Context())
	if err != nil || stdout.String() != "result\n" || !slices.Equal(log, []string{"one", "two"}) {
		t.Fatalf("got %v, output %q, log %q", err, stdout.String(), log)
	}
}

func TestFailureCarriesOnlyTheEndOfTheOutput(t *testing.T) {
	err := Command{Program: "sh", Args: []string{"-c", "echo first; seq 5000; exit 3"}}.Run(t.Context())
	var exit *ExitError
	if !errors.As(err, &exit) || exit.Code != 3 {
		t.Fatalf("got %v, want status 3", err)
	}
	if strings.Contains(exit.Output, "first") || !strings.HasSuffix(exit.Output, "4999\n5000") {
		t.Fatalf("kept %q", exit.Output)
	}
}

func TestCancellingInterruptsChildrenToo(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	child := `trap 'echo child interrupted; exit' INT; echo ready; while :; do sleep 1; done`
	err := Command{
		Program: "sh",
		Args:    []string{"-c", `sh -c "$0"; echo parent went on`, child},
		Log:     func(string) { cancel() },
	}.Run(ctx)
	if !errors.Is(err, context.Canceled) || !strings.Contains(err.Error(), "child interrupted") {
		t.Fatalf("got %v", err)
	}
}
