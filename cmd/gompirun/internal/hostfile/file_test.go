package hostfile

import (
	"encoding/binary"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"
)

func show(hosts []Host) string {
	var words []string
	for _, h := range hosts {
		word := fmt.Sprint(h.Name, "*", h.Slots)
		if h.User != "" {
			word = h.User + "@" + word
		}
		if h.MaxSlots != 0 {
			word += fmt.Sprint("<=", h.MaxSlots)
		}
		if h.Port != 0 {
			word += fmt.Sprint("#", h.Port)
		}
		words = append(words, word)
	}
	return strings.Join(words, " ")
}

var spellings = map[string]string{
	"a":                                     "a*1",
	"a slots=2\nb:3\nc 4\n":                 "a*2 b*3 c*4",
	"\n \t\n  a\tslots = 2  # two\n#b\n":    "a*2",
	"a:2#two\nb // one\n/* c\nd */ e /**/3": "a*2 b*1 e*3",
	"a : 2\nb: 3\nc\u00a0slots=4\n":         "a*2 b*3 c*4",
	"a SLOTS=2 Max-Slots=4\nb Cpu=3":        "a*2<=4 b*3",
	"a count=02 slots_max=2\nb max_slots=8": "a*2<=2 b*8<=8",
	"u@a\nb user=v port=2222\nc:2 USER=w":   "u@a*1 v@b*1#2222 w@c*2",
	"u@example.org@a":                       "u@example.org@a*1",
	"a\nb\nA:2\nu@a":                        "u@a*4 b*1",
	"a max_slots=2\na:3":                    "a*5<=5",
	"n[01-03]":                              "n01*1 n02*1 n03*1",
	"r[1-2]n[9-10,07].x slots=2":            "r1n9.x*2 r1n10.x*2 r1n07.x*2 r2n9.x*2 r2n10.x*2 r2n07.x*2",
	"10.0.0.[1-2]:2":                        "10.0.0.1*2 10.0.0.2*2",
	"[::1]:2\nfe80::1%eth0 3\nu@[fd00::2]":  "::1*2 fe80::1%eth0*3 u@fd00::2*1",
	"fd00:: 2\n::2 slots=3":                 "fd00::*2 ::2*3",
	"a:0\nb":                                "a*0 b*1",
	"a, b:2":                                "a*1 b*2",
	"^n2\nn[1-3]":                           "n1*1 n3*1",
	"a # \u4e0ab \u4e0dc\nd":                "a*1 d*1", // in UTF-16 these contain the bytes of line ends
	"a # \U0001f600\nb\u30002":              "a*1 b*2",
	"a 40 q@a NULL":                         "a*40",
	"a 40 q@a UNDEFINED":                    "a*40",
	"a.x 2 q@a.x 0,0:0,1\nb 1 q@b <NULL>\na.x 3 r@a.x 0-3\nc 2 q@c\nd 2 d.q UNDEFINED": "a.x*5 b*1 c*2 d*2",
	"a:2 slots=2":                        "a*2",
	"a # caf\u00e9\n\ufeffb\u200b\n\x1a": "a*1 b*1",
}

func asUTF16(order binary.AppendByteOrder, text string) (data []byte) {
	for _, unit := range utf16.Encode([]rune(text)) {
		data = order.AppendUint16(data, unit)
	}
	return data
}

// savedForms returns a text as editors save it.
func savedForms(text string) (forms [][]byte) {
	for _, newline := range []string{"\n", "\r\n", "\r"} {
		for _, mark := range []string{"", "\ufeff"} {
			s := mark + strings.ReplaceAll(text, "\n", newline)
			forms = append(forms, []byte(s), asUTF16(binary.LittleEndian, s), asUTF16(binary.BigEndian, s))
		}
	}
	return forms
}

func TestSpellings(t *testing.T) {
	for text, want := range spellings {
		for _, data := range savedForms(text) {
			if f, err := parse("f", data, 1); err != nil || show(f.Hosts) != want || f.Warning != "" {
				t.Errorf("%q: got %s, %q, %v; want %s", data, show(f.Hosts), f.Warning, err, want)
			}
		}
	}
}

func TestBytesThatAreNotValidUnicode(t *testing.T) {
	for name, c := range map[string]struct{ data, want string }{
		"Latin-1":                    {"a\xa02 # caf\xe9\nb\x853", "a*2 b*3"},
		"Latin-1 after a UTF-8 mark": {"\ufeffa\xa02 # caf\xe9", "a*2"},
		"Latin-1 mixed with UTF-8":   {"a\xa02 # caf\xe9\n\ufeffb\u00a03\nc\u20054", "a*2 b*3 c*4"},
		"0xA0 within a character":    {"a ifhn=\u00e02", "a*1"},
		"half a character in UTF-8":  {"a # \xe4\xb8\nb", "a*1 b*1"},
		"a zero in a comment":        {"a # \x00\nb", "a*1 b*1"},
		"U+FFFD at an odd length":    {"a # \ufffd", "a*1"},
		"a lone UTF-16 surrogate":    {"\xff\xfe#\x00\x00\xd8\n\x00a\x00", "a*1"},
	} {
		if f, err := parse("f", []byte(c.data), 1); err != nil || show(f.Hosts) != c.want {
			t.Errorf("%s: got %s, %v; want %s", name, show(f.Hosts), err, c.want)
		}
	}
}

func TestWordsWithoutEffectAreReported(t *testing.T) {
	f, err := parse("f", []byte("a\nb:2 ifhn=b-ib binding=user:0,1\n"), 1)
	if err != nil || show(f.Hosts) != "a*1 b*2" || !strings.HasPrefix(f.Warning, `f:2: "ifhn=b-ib" is ignored`) {
		t.Errorf("got %s, %q, %v", show(f.Hosts), f.Warning, err)
	}
}

var mistakes = map[string]string{
	"a lots=8":                      `unknown word "lots=8"`,
	"a b":                           `unknown word "b"`,
	"a slots":                       `unknown word "slots"`,
	"a slots=":                      `slots is ""`,
	"a:":                            `slots is ""`,
	"a:two":                         `slots is "two"`,
	"a -1":                          `slots is "-1"`,
	"a 2.5":                         `slots is "2.5"`,
	"a:65537":                       "from 0 to 65536",
	"a:99999999999999999999":        "from 0 to 65536",
	"a:2 slots=3":                   "slots is given twice",
	"u@a user=v":                    "user is given twice",
	"a slots=4 max_slots=2":         "less than the 4 slots",
	"a port=0":                      "from 1 to 65535",
	"a,4":                           "write slots as host:4",
	"10.0.0.256":                    "neither a host name nor an IP address",
	"slots=2":                       `contains '='`,
	"-oProxyCommand":                "starts with a dash",
	"u@-a":                          "starts with a dash",
	"-u@a":                          "starts with a dash",
	"a user=$(id)":                  `contains '$'`,
	"@a":                            "a user name has",
	"a;b":                           `contains ';'`,
	"n\u00f6de":                     `contains '\u00f6'`,
	"fe80::1%`id`":                  "slots is",
	"[::1":                          "no IPv6 address",
	"[::g]:2":                       "no IPv6 address",
	"a:2:3":                         `contains ':'`,
	":2":                            "a host name is missing",
	"n[1-":                          "lacks a closing bracket",
	"n[3-1]":                        "bad range",
	"n[]":                           "bad range",
	"n1]":                           `contains ']'`,
	"n[1-2000000000]":               "more than 65536 host names",
	"n[1-999]x[1-999]y[1-999]":      "more than 65536 host names",
	"v@ok":                          "users u and v",
	"/* never closed":               "has no */",
	"a\x00b":                        "not a text file",
	strings.Repeat("a", 254):        "longer than 253",
	"a" + strings.Repeat(" 1", 100): "101 words",
}

func TestMistakes(t *testing.T) {
	for line, want := range mistakes {
		for _, data := range savedForms("u@ok\n\n" + line + "\nfine\n") {
			if _, err := parse("f", data, 1); err == nil || !strings.HasPrefix(err.Error(), "f:3: ") || !strings.Contains(err.Error(), want) {
				t.Errorf("%.80q: got %v, want f:3 and %s", data, err, want)
			}
		}
	}
	for text, want := range map[string]string{
		"":                                  "f: the hostfile lists no hosts",
		"# a\n":                             "f: the hostfile lists no hosts",
		"a\x00:\x001\x002":                  "f:1: slots is \"1\ufffd\": want a whole number from 0 to 65536", // UTF-16 that ends in the middle of a character
		"\xff\xfe\x00\x00a\x00\x00\x00":     "f:1: this is not a text file",                                   // UTF-32
		"\x00\x00\x00a":                     "f:1: this is not a text file",
		"caf\xe9":                           `f:1: host name "café" contains '\u00e9'`,
		strings.Repeat("\n", maxFileSize+1): "f: a hostfile has at most 4 MiB",
		"n[1-65536]\na":                     "f:2: more than 65536 host names, once ranges are expanded",
		"^n[1-65536]\n^n[1-65536]":          "f:2: more than 65536 host names, once ranges are expanded",
	} {
		if _, err := parse("f", []byte(text), 1); err == nil || err.Error() != want {
			t.Errorf("%.40q: got %v, want %s", text, err, want)
		}
	}
}

func TestParseSlurm(t *testing.T) {
	hosts, err := ParseSlurm("n[08-10],gpu1", "4(x3),1")
	if want := "n08*4 n09*4 n10*4 gpu1*1"; err != nil || show(hosts.Hosts) != want {
		t.Errorf("got %s, %v; want %s", show(hosts.Hosts), err, want)
	}
	for _, tasks := range []string{"", "1", "1(x3)", "1,1,1", "1(x2", "1),1", "x,1"} {
		if hosts, err := ParseSlurm("n[1-2]", tasks); err == nil {
			t.Errorf("%q: got %s", tasks, show(hosts.Hosts))
		}
	}
}

func TestEntriesKeepTheirOrder(t *testing.T) {
	f, err := parse("f", []byte("a\nb:1\nc\n^c\nA max_slots=2\n"), 4)
	if err != nil || show(f.Entries) != "a*4 b*1 A*2<=2" || show(f.Hosts) != "a*6<=6 b*1" {
		t.Errorf("got the entries %s and the hosts %s, %v", show(f.Entries), show(f.Hosts), err)
	}
}

func TestParseCounts(t *testing.T) {
	list, err := ParseCounts(" a 2 b 3  a 1 ")
	if want := "a*3 b*3"; err != nil || show(list.Hosts) != want {
		t.Errorf("got %s, %v; want %s", show(list.Hosts), err, want)
	}
	for _, text := range []string{" ", "a", "a 2 b", "a b", "2 a", "a -1", "-oa 1"} {
		if list, err := ParseCounts(text); err == nil {
			t.Errorf("%q: got %s", text, show(list.Hosts))
		}
	}
}

var (
	harmless = regexp.MustCompile(`^([\w.:@][\w.:@%-]*)?$`)
	located  = regexp.MustCompile(`^f(:\d+)?: [^\n]+$`)
)

// FuzzParse checks that errors are one located line, that names are harmless, and that
// hosts which are written out again read the same.
func FuzzParse(f *testing.F) {
	for _, cases := range []map[string]string{spellings, mistakes} {
		for text := range cases {
			f.Add([]byte(text))
			f.Add(asUTF16(binary.LittleEndian, text))
		}
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if nodes, tasks, ok := strings.Cut(string(data), " "); ok {
			_, _ = ParseSlurm(nodes, tasks) // it must not panic
		}
		file, err := parse("f", data, 1)
		if err != nil {
			if !located.MatchString(err.Error()) || len(err.Error()) > 1000 {
				t.Fatalf("the error is %q", err)
			}
			return
		}
		var again []byte
		for _, h := range file.Hosts[:min(len(file.Hosts), 100)] {
			if h.Name == "" || !harmless.MatchString(h.Name) || !harmless.MatchString(h.User) {
				t.Fatalf("got %+v", h)
			}
			again = fmt.Append(again, h.Name, " slots=", h.Slots)
			for key, value := range map[string]string{"user": h.User, "port": fmt.Sprint(h.Port), "max_slots": fmt.Sprint(h.MaxSlots)} {
				if value != "" && (value != "0" || key == "user") {
					again = fmt.Appendf(again, " %s=%s", key, value)
				}
			}
			again = append(again, '\n')
		}
		if second, err := parse("f", again, 1); err != nil || !slices.Equal(second.Hosts, file.Hosts[:min(len(file.Hosts), 100)]) {
			t.Fatalf("%q reads as %s, %v; want %s", again, show(second.Hosts), err, show(file.Hosts))
		}
	})
}
