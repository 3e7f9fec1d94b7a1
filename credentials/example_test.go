package credentials_test

import (
	"fmt"

	"github.com/silt/silt/credentials"
)

func ExampleSecret() {
	keys := credentials.AWS{SecretAccessKey: credentials.NewSecret("swordfish")}
	fmt.Println(keys.SecretAccessKey, keys.SecretAccessKey.Reveal())
	// Output: [redacted] swordfish
}
