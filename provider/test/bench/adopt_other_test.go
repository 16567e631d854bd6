//go:build !linux

package bench_test

import "errors"

func adoptOrphans() error { return errors.New("the benchmark runs only on Linux") }
