package kernels

import (
	"errors"
	"io/fs"
	"strings"
	"testing"
)

func TestImagesFitTheirBudget(t *testing.T) {
	const budget = 10 << 20
	entries, err := images.ReadDir("images")
	if err != nil {
		t.Fatal(err)
	}
	total := 0
	for _, e := range entries {
		image, err := Image(strings.TrimSuffix(e.Name(), ".fatbin"))
		if err != nil {
			t.Fatal(err)
		}
		total += len(image)
	}
	if total == 0 || total > budget {
		t.Errorf("the images take %d bytes, want 1 to %d", total, budget)
	}
}

func TestUnknownFamily(t *testing.T) {
	for _, family := range []string{"", "float128", "../src/float32"} {
		if _, err := Image(family); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("Image(%q): %v, want fs.ErrNotExist", family, err)
		}
	}
}
