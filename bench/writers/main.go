// Command writers times many processes that append to one family, at once and one by one: writers SILT [RUNS].
// It does so on the disk, and on an S3 server of its own that adds 30 ms to each request.
package main

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
	"golang.org/x/sync/errgroup"
)

const writers, rowsEach = 100, 100

func main() {
	runs := 1
	if len(os.Args) > 2 {
		runs = must(strconv.Atoi(os.Args[2]))
	}
	dir := must(os.MkdirTemp(".", "writers-"))
	defer func() { _ = os.RemoveAll(dir) }()
	var rows strings.Builder
	for i := range rowsEach {
		fmt.Fprintf(&rows, `{"id":%d,"name":"row %[1]d","items":[{"n":1},{"n":2}]}`+"\n", i)
	}
	check(os.WriteFile(filepath.Join(dir, "t.jsonl"), []byte(rows.String()), 0o666))
	fmt.Println("| Store | Seconds, at once / one by one | Ratio | Requests |\n|---|---|---|---|")
	for _, remote := range []bool{false, true} {
		var seconds [2][]float64
		var requests [2]int64
		for range runs {
			for i, atOnce := range []int{writers, 1} {
				var took float64
				took, requests[i] = measure(must(filepath.Abs(os.Args[1])), dir, remote, atOnce)
				seconds[i] = append(seconds[i], took)
			}
		}
		together, inTurn := median(seconds[0]), median(seconds[1])
		if remote {
			fmt.Printf("| S3, 30 ms on each request | %.3g / %.3g | %.1fx | %d / %d |\n", together, inTurn, inTurn/together, requests[0], requests[1])
		} else {
			fmt.Printf("| Disk | %.3g / %.3g | %.1fx | |\n", together, inTurn, inTurn/together)
		}
	}
}

// measure leaves out the first load, which makes the tables.
func measure(binary, dir string, remote bool, atOnce int) (seconds float64, requests int64) {
	var count atomic.Int64
	bucket, env := must(filepath.Abs(must(os.MkdirTemp(dir, "lake-")))), []string{"AWS_EC2_METADATA_DISABLED=true"}
	if remote {
		backend := s3mem.New()
		check(backend.CreateBucket("lake"))
		s3 := gofakes3.New(backend).Server()
		server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			count.Add(1)
			time.Sleep(30 * time.Millisecond)
			s3.ServeHTTP(w, r)
		}))
		// gofakes3 answers a refused create with two headers, which the server would complain of.
		server.Config.ErrorLog = log.New(io.Discard, "", 0)
		server.Start()
		defer server.Close()
		bucket = "s3://lake"
		env = append(env, "AWS_ENDPOINT_URL="+server.URL, "AWS_REGION=us-east-1", "AWS_ACCESS_KEY_ID=bench", "AWS_SECRET_ACCESS_KEY=bench-secret")
	}
	silt := func(args ...string) (string, error) {
		cmd := exec.Command(binary, append(args, "-b", bucket, "-d", "d", "--quiet")...)
		cmd.Dir, cmd.Env, cmd.Stderr = dir, env, os.Stderr
		out, err := cmd.Output()
		return strings.TrimSpace(string(out)), err
	}
	must(silt("load", "t.jsonl"))
	var loads errgroup.Group
	loads.SetLimit(atOnce)
	began, before := time.Now(), count.Load()
	for range writers {
		loads.Go(func() error {
			_, err := silt("load", "t.jsonl")
			return err
		})
	}
	check(loads.Wait())
	seconds, requests = time.Since(began).Seconds(), count.Load()-before
	for table, each := range map[string]int{"t": rowsEach, "t__items": 2 * rowsEach} {
		if got := must(silt("query", "SELECT count(*) AS n FROM d."+table, "--format", "jsonl")); got != fmt.Sprintf(`{"n":%d}`, (writers+1)*each) {
			log.Fatalf("%s has %s rows", table, got)
		}
	}
	return seconds, requests
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
