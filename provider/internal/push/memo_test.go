package push

import (
	"bytes"
	"context"
	"slices"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/delta"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
)

func TestAMemoKeepsResultsUpToItsLimitAndNoFailures(t *testing.T) {
	m := memo[string, int]{limit: 10, weigh: func(n int) int { return n }}
	if _, err := m.get(t.Context(), "a", func() (int, error) { return 1, context.Canceled }); err == nil {
		t.Error("the failure was lost")
	}
	var got []int
	for i, key := range []string{"a", "a", "b", "a", "c", "a"} {
		value, err := m.get(t.Context(), key, func() (int, error) { return 5 + i, nil })
		testenv.Must(t, err)
		got = append(got, value)
	}
	if want := []int{5, 5, 7, 5, 9, 10}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestASecondHostStartsNoNixStoreForTheSameClosureAndChecksums(t *testing.T) {
	store := testhost.NewStore(t, testhost.Nix{})
	path := nixstore.Path(store.Add(file("lib", "", noise("lib", delta.BlockSizes[0]))))
	p := newPush(Request{Store: nixstore.Store{Env: store.Env()}})
	for _, host := range []struct {
		cksum uint32
		reads bool
	}{{1, true}, {1, false}, {2, true}} {
		local := p.localStore(t.Context())
		defer local.Close()
		closure, err := local.Closure(path)
		testenv.Must(t, err)
		size := closure[0].NarSize
		s := &search{pair: pair{new: closure[0], old: closure[0]}, Search: delta.NewSearch(size, size, nil)}
		testenv.Must(t, s.scan(local, 0, []uint32{host.cksum}))
		if reads := local.session != nil; reads != host.reads {
			t.Errorf("%+v read the store: %v", host, reads)
		}
	}
}

func TestOnlyDenseDataLooksCompressed(t *testing.T) {
	dense := noise("dense", mb)
	half := slices.Concat(dense, bytes.Repeat([]byte("text"), mb/4))
	if !looksCompressed(dense) || looksCompressed(half) || looksCompressed(nil) {
		t.Error(looksCompressed(dense), looksCompressed(half), looksCompressed(nil))
	}
}
