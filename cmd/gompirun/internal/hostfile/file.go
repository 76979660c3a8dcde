package hostfile

import (
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
)

// File is what a hostfile says.
type File struct {
	List
	// Warning names the first word that is valid but has no effect, if there is one.
	Warning string
}

// Read reads a hostfile, in which a line without a count has the given slots. Its errors give the
// path, and the line if one is at fault.
func Read(path string, slots int) (File, error) {
	f, err := os.Open(path)
	if err != nil {
		return File{}, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxFileSize+1))
	if err != nil {
		return File{}, err
	}
	return parse(path, data, slots)
}

// A reader holds what the lines so far have said.
type reader struct {
	list
	excluded    map[string]bool // by name in lower case
	commentLine int             // where the open /* comment began, or 0
	ignored     string          // the first word without effect
	ignoredLine int
}

func parse(path string, data []byte, slots int) (File, error) {
	if len(data) > maxFileSize {
		return File{}, fmt.Errorf("%s: a hostfile has at most %d MiB", path, maxFileSize>>20)
	}
	contents, err := decode(data)
	if err != nil {
		return File{}, fmt.Errorf("%s: %w", path, err)
	}
	r, line := &reader{list: list{slots: slots}, excluded: make(map[string]bool)}, 0
	for text := range strings.Lines(normalize(contents)) {
		line++
		if err := r.readLine(r.uncomment(text, line), line); err != nil {
			return File{}, fmt.Errorf("%s:%d: %w", path, line, err)
		}
	}
	if r.commentLine != 0 {
		return File{}, fmt.Errorf("%s:%d: the comment that starts here has no */", path, r.commentLine)
	}
	excluded := func(h Host) bool { return r.excluded[strings.ToLower(h.Name)] }
	f := File{List: List{slices.DeleteFunc(r.Hosts, excluded), slices.DeleteFunc(r.Entries, excluded)}}
	if len(f.Hosts) == 0 {
		return File{}, fmt.Errorf("%s: the hostfile lists no hosts", path)
	}
	if r.ignored != "" {
		f.Warning = fmt.Sprintf("%s:%d: %s is ignored, as are all ifhn= and binding=", path, r.ignoredLine, quote(r.ignored))
	}
	return f, nil
}

// uncomment returns a line without its comments: from # or // on, and from /* to */.
func (r *reader) uncomment(text string, line int) string {
	var kept strings.Builder
	for i := 0; i < len(text); i++ {
		switch rest := text[i:]; {
		case r.commentLine != 0:
			if strings.HasPrefix(rest, "*/") {
				r.commentLine = 0
				kept.WriteByte(' ')
				i++
			}
		case rest[0] == '#', strings.HasPrefix(rest, "//"):
			return kept.String()
		case strings.HasPrefix(rest, "/*"):
			r.commentLine = line
			i++
		default:
			kept.WriteByte(rest[0])
		}
	}
	return kept.String()
}

// spacedSeparator matches the spaces that people put round a separator. A colon with a space on
// one side only may belong to an IPv6 address.
var spacedSeparator = regexp.MustCompile(` ?([=,]) ?| (:) |^([^: ]+:) `)

// gridEngineColumns matches what follows the host in Grid Engine's PE_HOSTFILE: the slots, the queue,
// and the processors or cores, which may be missing and whose form differs between releases.
var gridEngineColumns = regexp.MustCompile(`(?i)^\d+ ([^ =@]+@[^ =@]+( [^ =]+)?|[^ =]+ (UNDEFINED|<NULL>))$`)

func (r *reader) readLine(text string, line int) error {
	if strings.ContainsRune(text, 0) {
		return errors.New("this is not a text file")
	}
	words := strings.Fields(text)
	if len(words) > 1 {
		words = strings.Fields(spacedSeparator.ReplaceAllString(strings.Join(words, " "), "$1$2$3"))
	}
	if len(words) > 2 && gridEngineColumns.MatchString(strings.Join(words[1:], " ")) {
		words = words[:2]
	}
	const maxWords = 16
	switch {
	case len(words) == 0:
		return nil
	case len(words) > maxWords:
		return fmt.Errorf("%d words on one line: want one host a line", len(words))
	}
	if pattern, ok := strings.CutPrefix(words[0], "^"); ok && len(words) == 1 {
		names, err := r.expand(pattern)
		for _, name := range names {
			r.excluded[strings.ToLower(name)] = true
		}
		return err
	}
	for _, word := range words[1:] {
		if key, _ := splitWord(word); key == keyIgnored && r.ignored == "" {
			r.ignored, r.ignoredLine = word, line
		}
	}
	for _, item := range splitList(words[0]) {
		if err := r.addItem(item, words[1:]); err != nil {
			return err
		}
	}
	return nil
}
