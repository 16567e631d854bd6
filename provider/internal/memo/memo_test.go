package memo_test

import (
	"context"
	"slices"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/memo"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
)

func TestATableKeepsResultsUpToItsLimitAndNoFailures(t *testing.T) {
	m := memo.Table[string, int]{Limit: 10, Weigh: func(n int) int { return n }}
	if _, err := m.Get(t.Context(), "a", func() (int, error) { return 1, context.Canceled }); err == nil {
		t.Error("the failure was lost")
	}
	var got []int
	for i, key := range []string{"a", "a", "b", "a", "c", "a"} {
		value, err := m.Get(t.Context(), key, func() (int, error) { return 5 + i, nil })
		testenv.Must(t, err)
		got = append(got, value)
	}
	if want := []int{5, 5, 7, 5, 9, 10}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
