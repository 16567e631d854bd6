//go:build !linux

package guest

import "os/exec"

func firstProcess(layout) (*exec.Cmd, error) { return nil, errNoNamespaces }

func redirectSocketCalls(*exec.Cmd, Config) (func(), error) { return nil, errNoNamespaces }
