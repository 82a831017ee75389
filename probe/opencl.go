package probe

import "slices"

// An application finds its card by vendor and index alone: it takes the first
// OpenCL platform that has a GPU of that vendor at that index.

// rivals returns the sightings on other platforms that have the same vendor and index as s.
func (h Host) rivals(s *Sighting) (found []Sighting) {
	for _, d := range h.Devices {
		for _, o := range d.Sightings {
			if o.Source == OpenCL && s.Source == OpenCL && o.Vendor == s.Vendor && o.Index != nil && s.Index != nil && *o.Index == *s.Index &&
				(o.PlatformNumber != s.PlatformNumber || o.Driver != s.Driver) {
				found = append(found, o)
			}
		}
	}
	return found
}

// OpenCLDriver returns the one driver that an application must be shown to find
// the card, or "" if it finds it among them all.
func (h Host) OpenCLDriver(d *Device) string {
	i := slices.IndexFunc(d.Sightings, func(s Sighting) bool { return s.Source == OpenCL })
	if i < 0 || len(h.rivals(&d.Sightings[i])) == 0 {
		return ""
	}
	return d.Sightings[i].Driver
}

// ForApplications returns the host without the OpenCL devices that no application can
// open, as an earlier platform of the same driver has another card under their index.
func (h Host) ForApplications() Host {
	out := h
	out.Devices = slices.Clone(h.Devices)
	for i, d := range h.Devices {
		open := slices.DeleteFunc(slices.Clone(d.Sightings), func(s Sighting) bool {
			return slices.ContainsFunc(h.rivals(&s), func(o Sighting) bool { return o.Driver == s.Driver && o.PlatformNumber < s.PlatformNumber })
		})
		card := &out.Devices[i]
		switch {
		case len(open) == len(d.Sightings):
		case group(open).from(OpenCL, CUDA, CAL):
			*card = describe(open)
			card.ID, card.StockNumber = d.ID, d.StockNumber
		default:
			card.Unusable = Shadowed
		}
	}
	return out
}
