package normalize

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/silt/silt/internal/base/budget"
	"github.com/silt/silt/internal/base/fault"
)

func wantLoad(t *testing.T, o Options, want, warning string, inputs ...Input) *loaded {
	t.Helper()
	l := mustLoad(t, o, inputs...)
	warnings := strings.Join(l.report.Warnings, "\n")
	if want != "" && l.String() != want || !strings.Contains(warnings, warning) || warning == "" && warnings != "" {
		t.Errorf("got %.300s, warnings %q\nwant %s, warning %q", l, warnings, want, warning)
	}
	return l
}

func after(l *loaded, keys ...string) Options {
	o := havingFields(l.fields["t"]...)
	o.Keys = keys
	return o
}

func TestCSVSettings(t *testing.T) {
	check(t, []example{
		{name: "single quotes", input: csvText("a,b\n'x,''y','\"'", CSVOptions{Quote: "'"}), want: `t(a:string b:string) "x,'y","\""`},
		{name: "escape", input: csvText(`a,b,c`+"\n"+`"say \"hi\" \\",x\,y\`+"\n"+`z,C:\temp`, CSVOptions{Escape: `\`}),
			want: `t(a:string b:string c:string) "say \"hi\" \\","x,y\nz","C:\\temp"`},
		{name: "null", input: csvText("a,b\n1,\"NA\"\n NA ,\\N\nNA,NA", CSVOptions{Null: []string{"NA", `\N`}, Escape: `\`}), want: `t(a:long b:string) 1,"NA" | , | ,`},
		{name: "null among dates", input: csvText("d\nNA\nNA\n13.1.2026", CSVOptions{Null: []string{"NA"}}), want: `t(d:string)  |  | "2026-01-13"`},
		{name: "comment", input: csvText("# a;\"b;c\na,b\n#,\"\n1,\"x\n#y\"", CSVOptions{Comment: "#"}), want: `t(a:long b:string) 1,"x\n#y"`},
		{name: "header in a comment", input: csvText("#x\n#a,b\n1,2", CSVOptions{Comment: "#", Header: 2}), want: `t(a:long b:long) 1,2`},
		{name: "footer", input: csvText("a,b\r\n1,2\r\n\r\n\"End\r\n\r\n \r\n", CSVOptions{SkipFooter: 2}), want: `t(a:long b:long) 1,2`},
		{name: "bad quote", input: csvText("a", CSVOptions{Quote: "ab"}), fails: fault.ErrConfig, want: "csv_quote"},
		{name: "advice to escape", input: plainCSV("a,b\n1,\"say \\\"hi\\\" now\""), fails: fault.ErrData, want: "csv_escape"},
		{name: "advice on a footer", input: plainCSV("a,b\n1,x\n2,y\n\nSecret, all of it, truly\nBye"), fails: fault.ErrData, want: "csv_skip_footer"},
		{name: "advice on a comment", input: plainCSV("a,b\n1,x\n# y\n2,z"), fails: fault.ErrData, want: "csv_comment"},
		{name: "advice on quotes", input: plainCSV("a\tb\n1\t\"Big\" day"), fails: fault.ErrData, want: "csv_quote"},
	})
}

func TestCSVSettingsHoldAcrossCuts(t *testing.T) {
	const rows = 40_000
	for _, c := range []struct {
		row, want string
		options   CSVOptions
	}{
		{"1,'a\n''\"b'\n# it,'s\n", `"a\n'\"b"`, CSVOptions{Quote: "'", Comment: "#"}},
		{"1,\"a\\\"\n,\\\\\"\n", `"a\"\n,\\"`, CSVOptions{Escape: `\`}},
		{"1,a\\\n\"b\r\n", `"a\n\"b"`, CSVOptions{Escape: `\`, Quote: "none"}},
		{"1,\"a\n", `"\"a"`, CSVOptions{Quote: "none"}},
	} {
		c.options.SkipFooter = 30_000
		text := "n,s\n" + strings.Repeat(c.row, rows) + strings.Repeat("footer\n", c.options.SkipFooter)
		got := mustLoad(t, Options{Memory: budget.Fixed(1)}, csvText(text, c.options)).rows["t"]
		if len(got) != rows || slices.ContainsFunc(got, func(row map[string]string) bool { return row["s"] != c.want }) {
			t.Errorf("%q: %d rows, the first %v", c.row, len(got), got[0])
		}
	}
}

func TestCSVDoubtsWarn(t *testing.T) {
	const stray = "id\ttitle\n1\t\"Open\n2\tPlain\n3\tThe 12\"\n4\tLast"
	wantLoad(t, Options{}, "", "csv_quote", plainCSV(stray))
	wantLoad(t, Options{}, `t(id:long title:string) 1,"\"Open" | 2,"Plain" | 3,"The 12\"" | 4,"Last"`, "", csvText(stray, CSVOptions{Quote: "none"}))
	wantLoad(t, Options{}, "", "", plainCSV("id,note\n1,\"Dear Al,\nwell, thanks\"\n2,x\n"))
	for _, footer := range []string{"Total,,4255.50,", ",,4255.50,", "Grand total,2,3,4", "Made by us,a,b,c\n,,,\n"} {
		for _, rows := range []int{2, 150_000} {
			wantLoad(t, Options{}, "", "csv_skip_footer", plainCSV("id,a,b,c\n"+strings.Repeat("1,x,2.5,y\n", rows)+footer))
		}
	}
	wantLoad(t, Options{}, "", "", plainCSV("name,n\nAl,1\nTotal Recall,2\n"))
}

func TestCSVTextStaysAsWritten(t *testing.T) {
	build, ver := Options{Keys: []string{"build"}}, Options{Keys: []string{"ver"}}
	first := wantLoad(t, build, `t(build:string) "2024.1.5" | "2024.01.5" | "beta"`, "", plainCSV("build\n2024.1.5\n2024.01.5\nbeta"))
	wantLoad(t, after(first, "build"), `t(build:string) "2024.1.5"`, "", plainCSV("build\n2024.1.5"))
	wantLoad(t, build, `t(build:string) "2024.1.5" | "2024.01.5"`, "", plainCSV("build\n2024.1.5\n2024.01.5"))
	wantLoad(t, Options{}, `t(v:string) "10.2.2020" | "3.1.10"`, "", plainCSV("v\n10.2.2020\n3.1.10"))
	wantLoad(t, Options{}, `t(v:string) "2024.1.5" | "beta"`, "", plainCSV("v\n2024.1.5"), plainCSV("v\nbeta"))
	dates := wantLoad(t, Options{}, `t(d:string) "2026-12-31"`, "", plainCSV("d\n31.12.2026"))
	wantLoad(t, after(dates), `t(d:string) "2026-12-31" | "soon" | "never"`, "csv_null", plainCSV("d\n31.12.2026\nsoon\nnever"))
	wantLoad(t, Options{}, "", "hint the column as text", plainCSV("v\n"+strings.Repeat("2024.1.5\n", 200_000)+"beta"))
	wantLoad(t, having("d:string"), `t(d:string) "2026-12-31"`, "", plainCSV("d\n31.12.2026"))
	wantLoad(t, having("d:string"), "", "taken for dates", plainCSV("d\n2024.1.5"))

	wantLoad(t, ver, `t(ver:string n:long) "1.1",1 | "1.10",2`, "", plainCSV("ver,n\n1.1,1\n1.10,2"))
	old := having("ver:double")
	old.Keys = ver.Keys
	wantLoad(t, old, `t(ver:double n:long) 1.1,2`, "one key", plainCSV("ver,n\n1.10,2"))
	wantLoad(t, Options{}, `t(a:string b:double) "3,10",2.5`, "csv_decimal", plainCSV("a,b\n\"3,10\",2.50"))
	wantLoad(t, Options{}, `t(a:double b:string) 3.1,"2.50"`, "csv_decimal", plainCSV("a;b\n3,10;2.50"))
	wantLoad(t, having("a:double"), `t(a:double b:double) 3.1,2.5`, "csv_decimal", plainCSV("a,b\n\"3,10\",2.50"))
}

func TestAHeaderKeepsItsColumn(t *testing.T) {
	both, euros := plainCSV("Item,Price ($),Price (€)\nA,10,9"), plainCSV("Item,Price (€)\nB,8")
	first := wantLoad(t, Options{}, `t(item:string pricex:long pricex_2:long) "A",10,9 | "B",,8`, "pricex_2", both, euros)
	wantLoad(t, after(first), `t(item:string pricex_2:long) "B",8`, "", euros)
	wantLoad(t, after(first), `t(pricex_2:long pricex:long) 1,2`, "", plainCSV("price [€],Price ($)\n1,2"))
	wantLoad(t, after(first), `t(pricex_3:long) 1`, "pricex_3", plainCSV("Price (£)\n1"))
	wantLoad(t, after(mustLoad(t, Options{}, euros)), `t(item:string pricex_2:long pricex:long) "A",10,9`, "pricex_2", both)
	cases := mustLoad(t, Options{}, plainCSV("Name,name,Line,Line 2\na,b,c,d"))
	wantLoad(t, after(cases), `t(name_2:string line:string) "b","c"`, "", plainCSV("name,LINE\nb,c"))

	unrecorded := having("item:string", "pricex:long", "pricex_2:long")
	wantLoad(t, unrecorded, `t(item:string pricex:long pricex_2:long) "A",10,9`, "by its position", both)
	wantLoad(t, unrecorded, "", "may belong in pricex_2", euros)
}

func FuzzCSVSettings(f *testing.F) {
	f.Add("#x\na,b\n'1\\'',\"x\n2,NA\nend\n", uint8(255))
	f.Add("a,b\n1,\"x\"y\"\n2,\"z\n3,4", uint8(1))
	f.Fuzz(func(t *testing.T, text string, bits uint8) {
		pick := func(bit uint8, value string) string { return value[:int(bits>>bit&1)*len(value)] }
		o := CSVOptions{Quote: pick(1, "'"), Escape: pick(2, `\`), Comment: pick(3, "#"), Null: []string{"NA"}, SkipFooter: int(bits >> 6)}
		whole, err := load(Options{Reject: bits&1 == 1}, csvText(text, o))
		if err != nil && !errors.Is(err, fault.ErrData) && !errors.Is(err, fault.ErrSchema) {
			t.Fatal(whole, err)
		}
	})
}
