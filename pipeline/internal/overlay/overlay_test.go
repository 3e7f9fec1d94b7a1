package overlay_test

import (
	"errors"
	"io/fs"
	"slices"
	"testing"

	"github.com/silt/silt/internal/testing/memstore"
	"github.com/silt/silt/internal/testing/storetest"
	"github.com/silt/silt/pipeline/internal/overlay"
	"github.com/silt/silt/storage"
)

func TestItIsAStore(t *testing.T) {
	var layer overlay.Layer
	t.Cleanup(layer.Close)
	storetest.Suite{}.Run(t, layer.Over(storage.Local(t.TempDir())))
}

func TestChangesHideTheBaseAndLeaveItAlone(t *testing.T) {
	var layer overlay.Layer
	defer layer.Close()
	base := memstore.New()
	for _, name := range []string{"d/b", "d/d", "d/f"} {
		storetest.Put(t, base, name, "old")
	}
	// Two stores at one place see the same changes.
	top, inner := layer.Over(base), layer.Over(storage.Sub(base, "d"))
	for _, name := range []string{"a", "d", "e/x", "g"} {
		storetest.Put(t, inner, name, "new")
	}
	if err := top.Delete(t.Context(), "d/b"); err != nil {
		t.Fatal(err)
	}
	if err := top.Create(t.Context(), "d/f", nil); !errors.Is(err, fs.ErrExist) {
		t.Errorf("a name of the base was created again: %v", err)
	}
	if got := storetest.Names(t, top, "d/", "d/a"); !slices.Equal(got, []string{"d/d", "d/e/x", "d/f", "d/g"}) {
		t.Errorf("listed %q", got)
	}
	if got := storetest.Read(t, top, "d/d") + storetest.Read(t, top, "d/f") + storetest.Read(t, base, "d/d"); got != "newoldold" {
		t.Errorf("read %q", got)
	}
	if got := storetest.Names(t, base, "", ""); !slices.Equal(got, []string{"d/b", "d/d", "d/f"}) {
		t.Errorf("the base has %q", got)
	}
}
