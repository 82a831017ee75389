package stock

import "golang.org/x/sys/windows/registry"

// configuredPlaces returns the directory that the installer was given.
func configuredPlaces() []string {
	key, err := registry.OpenKey(registry.LOCAL_MACHINE, `SOFTWARE\Space Sciences Laboratory, U.C. Berkeley\BOINC Setup`, registry.QUERY_VALUE)
	if err != nil {
		return nil
	}
	defer key.Close()
	dir, _, err := key.GetStringValue("DATADIR")
	if err != nil {
		return nil
	}
	return []string{dir}
}

func accessAdvice(string) string {
	return `join the group boinc_users (as an administrator: net localgroup boinc_users %USERNAME% /add) and log in again`
}
