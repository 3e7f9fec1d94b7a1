package load_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/silt/silt/internal/testing/laketest"
	"github.com/silt/silt/internal/testing/memstore"
	"github.com/silt/silt/internal/testing/soak"
	"github.com/silt/silt/internal/testing/storetest"
	"github.com/silt/silt/storage"
)

// careless is a store that ignores the condition of a create.
type careless struct{ storage.Store }

func (c careless) Create(ctx context.Context, name string, data []byte) error {
	return storage.Put(ctx, c.Store, name, data)
}

// lockedBucket sends the requests to both the store and DynamoDB through the interceptor of the last open.
func lockedBucket(t *testing.T) func(interceptor) storage.Store {
	var current atomic.Pointer[interceptor]
	dynamo := storetest.DynamoDB(t, func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			reply := httptest.NewRecorder()
			err := (*current.Load())("dynamodb", "", func() error {
				next.ServeHTTP(reply, r)
				return nil
			})
			if err != nil {
				http.Error(w, `{"__type":"InjectedFailure"}`, http.StatusBadRequest)
				return
			}
			w.WriteHeader(reply.Code)
			_, _ = reply.Body.WriteTo(w)
		})
	})
	locked := dynamo.Lock(t, careless{memstore.Intercept(laketest.Stale(memstore.New()), func(operation, name string, do func() error) error {
		return (*current.Load())(operation, name, do)
	})})
	return func(around interceptor) storage.Store {
		current.Store(&around)
		return locked
	}
}

func TestEveryFailureUnderDynamoDBLeavesEachRowOnce(t *testing.T) {
	for i, s := range crashSteps(rand.New(rand.NewPCG(1, 2))) {
		for _, f := range laketest.Failures {
			if !soak.On && (i != 0 || f != laketest.Crash) {
				continue
			}
			t.Run(fmt.Sprint(s.Disposition, " ", s.Strategy, "/", f.Name), func(t *testing.T) {
				t.Parallel()
				failEachRequest(t, s, i > 0, f, func() func(interceptor) storage.Store { return lockedBucket(t) })
			})
		}
	}
}

func TestManyWritersOnS3(t *testing.T) {
	buckets := map[string]func(*testing.T) storage.Store{
		"conditional writes": func(t *testing.T) storage.Store {
			url, settings := storetest.S3(t)
			return storetest.Open(t, url, settings)
		},
		"DynamoDB": func(t *testing.T) storage.Store {
			url, settings := storetest.S3(t, storetest.IgnoreConditions)
			return storetest.Open(t, url, storetest.DynamoDB(t).With(settings))
		},
	}
	for name, bucket := range buckets {
		t.Run(name+"/appenders", func(t *testing.T) { raceAppenders(laketest.On(t, bucket(t)), soak.Size(12, 100)) })
		t.Run(name+"/mergers", func(t *testing.T) { raceMergers(laketest.On(t, bucket(t)), soak.Size(4, 16)) })
	}
}
