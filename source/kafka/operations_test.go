package kafka_test

import (
	"testing"
	"time"

	"github.com/silt/silt/internal/testing/laketest"
	"github.com/silt/silt/pipeline"
)

func TestADryRunMovesNeitherTableNorGroup(t *testing.T) {
	w := newWorld(t, 2, pipeline.Setting("group_id", "g"))
	w.put(0, 1, 2, 3)
	w.put(1, 4, 5)
	for sample, want := range map[int64]int64{0: 5, 2: 2} {
		info, err := w.DryRun(t.Context(), w.resource(), sample)
		if w.Must(err); info.Loads[0].Tables[0].Inserted != want {
			t.Errorf("a sample of %d gave %s", sample, info)
		}
	}
	if offsets, _ := w.admin.FetchOffsets(t.Context(), "g"); len(offsets) > 0 || len(w.Objects("")) > 0 {
		t.Fatalf("the group has %v, and the bucket %q", offsets, w.Objects(""))
	}
	w.run()
	w.Want("t", "id", "1 2 3 4 5")
}

func TestAQuietTopicSucceedsUntilItsBrokersAreGone(t *testing.T) {
	w := newWorld(t, 2)
	w.Lake = laketest.On(t, w.Bucket, pipeline.KeepStatus(), pipeline.OnLoad(func(pipeline.Load, error) {}))
	w.put(0, 1)
	stop := w.follow()
	w.await("t", "id", "1")
	status := func() pipeline.Status {
		all, err := w.Status(t.Context())
		if w.Must(err); len(all) == 0 {
			return pipeline.Status{}
		}
		return all[0]
	}
	for quietSince := time.Now().Add(time.Second); ; time.Sleep(20 * time.Millisecond) {
		if s := status(); s.LastSuccess != nil && s.LastSuccess.After(quietSince) {
			if s.LastChange.After(quietSince) || s.LagSeconds == nil || *s.LagRecords != 0 {
				t.Errorf("got %+v", s)
			}
			break
		} else if time.Since(quietSince) > time.Minute {
			t.Fatalf("got %+v", s)
		}
	}
	w.cluster.Close()
	gone := time.Now()
	time.Sleep(3 * time.Second)
	w.Must(stop())
	if s := status(); *s.LagSeconds < time.Since(gone).Seconds()-0.5 {
		t.Errorf("without brokers the lag is %v", *s.LagSeconds)
	}
}
