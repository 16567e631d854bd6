package push

import (
	"bytes"
	"slices"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/delta"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
)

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
