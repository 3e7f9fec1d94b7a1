// Command api is the server of bench/rest.py. It prints its URL, and serves pages that it has made beforehand.
package main

import (
	"fmt"
	"log"
	"net"
	"net/http"
	"strconv"
	"time"
)

const pageRows, allRows, parents, delay = 100, 500_000, 2000, 30 * time.Millisecond

func pages(rows int) (all [][]byte) {
	for at := 0; at < rows; at += pageRows {
		page := fmt.Appendf(nil, `{"total":%d,"data":[`, rows)
		for id := at; id < at+pageRows; id++ {
			page = fmt.Appendf(page, `{"id":%d,"subject":"Ticket %d of the queue","status":%q,"score":%d.5,"urgent":%t,`+
				`"updated_at":"2024-03-%02dT10:%02d:00Z","author":{"id":%d,"email":"user%[8]d@example.org"}},`,
				id, id, []string{"new", "open", "closed"}[id%3], id%1000, id%7 == 0, 1+id%28, id%60, id*7919%50_000)
		}
		if page = append(page[:len(page)-1], ']'); at+pageRows < rows {
			page = fmt.Appendf(page, `,"next":"?offset=%d"`, at+pageRows)
		}
		all = append(all, append(page, '}'))
	}
	return all
}

func serve(pages [][]byte, delay time.Duration) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(delay)
		offset, _ := strconv.Atoi(r.FormValue("offset"))
		page := pages[min(max(offset/pageRows, 0), len(pages)-1)]
		w.Header().Set("Content-Length", strconv.Itoa(len(page)))
		_, _ = w.Write(page) // The client reports what it has not got.
	}
}

func main() {
	http.Handle("/rows", serve(pages(allRows), 0))
	http.Handle("/parents", serve(pages(parents), delay))
	http.Handle("/parents/{id}/replies", serve([][]byte{[]byte(`[{"n":1,"text":"a"},{"n":2,"text":"b"}]`)}, delay))
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("http://%s\n", listener.Addr())
	log.Fatal(http.Serve(listener, nil))
}
