package opaque

import "testing"

type (
	secret struct{ name string }
	box    = Box[secret]
	public struct{ box }
)

func TestAValueSurvivesWrapping(t *testing.T) {
	inner := &secret{"inner"}
	copied := WrapValue[public](*inner)
	if Unwrap(Wrap[public](inner)) != inner || Unwrap(&copied).name != "inner" {
		t.Error("the value has changed")
	}
	if copied == (public{}) {
		t.Error("comparing public values ignores what they hold")
	}
	if Wrap[public]((*secret)(nil)) != nil || Unwrap((*public)(nil)) != nil {
		t.Error("nil does not stay nil")
	}
}
